#pragma once

#include <string>
#include <string_view>

namespace berth {

// 32 raw bytes.
std::string Sha256(std::string_view data);

std::string HmacSha256(std::string_view key, std::string_view data);

// Takes the same time wherever the two differ.
bool SecretsEqual(std::string_view left, std::string_view right);

}  // namespace berth
