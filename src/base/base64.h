#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace berth {

// The standard alphabet, padded.
std::string Base64Encode(std::string_view bytes);
void AppendBase64(std::string& text, std::string_view bytes);

constexpr size_t Base64Size(size_t byte_count) { return (byte_count + 2) / 3 * 4; }

// Takes the standard or the URL alphabet, padded or not.
Result<std::string> Base64Decode(std::string_view text);

}  // namespace berth
