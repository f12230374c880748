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

std::string RandomId(size_t length) {
  constexpr std::string_view kAlphabet = "abcdefghijkmnpqrstuvwxyz23456789";
  std::string id = RandomBytes(length);
  for (char& letter : id) letter = kAlphabet[static_cast<unsigned char>(letter) % kAlphabet.size()];
  return id;
}

}  // namespace berth
