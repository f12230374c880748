// Unguessable values from the kernel's generator.
#pragma once

#include <string>
#include <string_view>

namespace berth {

std::string Hex(std::string_view bytes);
std::string RandomBytes(size_t count);

// In the form that older SDKs insist on.
inline std::string NewApiKey() { return "e2b_" + Hex(RandomBytes(20)); }

// Sixteen bytes, shaped as a UUID.
std::string AsUuid(std::string_view bytes);

// Lower-case letters and digits, five bits each.
std::string RandomId(size_t length);

}  // namespace berth
