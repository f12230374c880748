#include "base/random.h"

#include <fmt/format.h>
#include <stdlib.h>

namespace berth {

std::string Hex(std::string_view bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) fmt::format_to(std::back_inserter(hex), "{:02x}", byte);
  return hex;
}

std::string RandomBytes(size_t count) {
  std::string bytes(count, '\0');
  arc4random_buf(bytes.data(), count);
  return bytes;
}

std::string AsUuid(std::string_view bytes) {
  const std::string hex = Hex(bytes);
  return hex.substr(0, 8) + '-' + hex.substr(8, 4) + "-4" + hex.substr(12, 3) + "-8" +
         hex.substr(15, 3) + '-' + hex.substr(18, 12);
}

std::string RandomId(size_t length) {
  constexpr std::string_view kAlphabet = "abcdefghijkmnpqrstuvwxyz23456789";
  std::string id = RandomBytes(length);
  for (char& letter : id) letter = kAlphabet[static_cast<unsigned char>(letter) % kAlphabet.size()];
  return id;
}

}  // namespace berth
