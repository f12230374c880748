#pragma once

#include "base/fd.h"

namespace berth::helper {

// Makes a new file with the same contents and the same holes. Where the file system can, the two
// share their extents.
Result<> CopySparse(const fs::path& source, const fs::path& destination);

}  // namespace berth::helper
