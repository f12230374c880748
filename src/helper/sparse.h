// Files with holes.
#pragma once

#include "base/fd.h"

namespace berth::helper {

// Makes `to` as long as `from`, and copies the data but not the holes. If the file system can, the
// two share their extents.
Result<> CopyData(int from, int to);

// A checksum of the contents, whichever of its zeros are holes. It finds damage, not forgery.
Result<std::string> Checksum(const fs::path& file);

uint64_t AllocatedBytes(const fs::path& file);

}  // namespace berth::helper
