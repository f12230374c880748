// A file's metadata: its extended attributes named `user.e2b.<key>`.
#pragma once

#include <string>

#include "base/text.h"
#include "http/message.h"

namespace berth::guest {

// From the `X-Metadata-<key>` fields.
Result<StringMap> ParseMetadata(const http::Headers& headers);
// Empty if it cannot be read.
StringMap ReadMetadata(const std::string& path);
// Replaces what the file had.
Result<> WriteMetadata(int fd, const StringMap& metadata);

}  // namespace berth::guest
