#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace berth {

// The standard alphabet, padded.
std::string Base64Encode(std::string_view bytes);

// Takes the standard or the URL alphabet, padded or not.
Result<std::string> Base64Decode(std::string_view text);

}  // namespace berth
