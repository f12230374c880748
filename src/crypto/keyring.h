// The master keys, which seal what is secret in the records.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace berth {

class Keyring {
 public:
  // A key to a line, as 64 hexadecimal digits. The first seals, and all of them open.
  static Result<Keyring> Parse(std::string_view text);

  // AES-256-GCM, as text. It opens only with the same `place`, so it cannot be moved to another.
  std::string Seal(std::string_view secret, std::string_view place) const;
  Result<std::string> Open(std::string_view sealed, std::string_view place) const;
  // Seals it again if another key than the first did. True if it has.
  Result<bool> Renew(std::string& sealed, std::string_view place) const;

 private:
  struct Key {
    std::string id;
    std::string bytes;
  };

  std::vector<Key> keys_;
};

}  // namespace berth
