#include "crypto/keyring.h"

#include <openssl/evp.h>

#include <boost/algorithm/hex.hpp>
#include <memory>

#include "base/base64.h"
#include "base/random.h"
#include "base/text.h"
#include "crypto/digest.h"

namespace berth {
namespace {

constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

const unsigned char* Bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// Works on `text` in place. Sealing fills `tag`, and opening checks it.
bool Gcm(bool seal, std::string_view key, std::string_view nonce, std::string_view place,
         std::string& text, std::string& tag) {
  static const EVP_CIPHER* const kCipher = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* gcm = owner.get();
  auto* data = reinterpret_cast<unsigned char*>(text.data());
  int size = 0;
  return EVP_CipherInit_ex2(gcm, kCipher, Bytes(key), Bytes(nonce), seal ? 1 : 0, nullptr) == 1 &&
         EVP_CipherUpdate(gcm, nullptr, &size, Bytes(place), place.size()) == 1 &&
         EVP_CipherUpdate(gcm, data, &size, data, text.size()) == 1 &&
         (seal || EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_GCM_SET_TAG, kTagBytes, tag.data()) == 1) &&
         EVP_CipherFinal_ex(gcm, data, &size) == 1 &&
         (!seal || EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_GCM_GET_TAG, kTagBytes, tag.data()) == 1);
}

}  // namespace

Result<Keyring> Keyring::Parse(std::string_view text) {
  Keyring keyring;
  for (const auto line : Split(text, '\n')) {
    const std::string digits = Lower(Trim(Cut(line, '#').first));
    if (digits.empty()) continue;
    if (digits.size() != 64 || digits.find_first_not_of("0123456789abcdef") != digits.npos) {
      return Fail(Code::kInvalidArgument,
                  "key {} is not 64 hexadecimal digits, as `openssl rand -hex 32` makes them",
                  keyring.keys_.size() + 1);
    }
    const std::string bytes = boost::algorithm::unhex(digits);
    keyring.keys_.push_back({Hex(HmacSha256(bytes, "id")).substr(0, 8), bytes});
  }
  if (keyring.keys_.empty()) return Fail(Code::kInvalidArgument, "it holds no key");
  return keyring;
}

std::string Keyring::Seal(std::string_view secret, std::string_view place) const {
  const std::string nonce = RandomBytes(kNonceBytes);
  std::string text(secret);
  std::string tag(kTagBytes, '\0');
  if (!Gcm(/*seal=*/true, keys_.front().bytes, nonce, place, text, tag)) {
    throw std::runtime_error("OpenSSL cannot encrypt");
  }
  return keys_.front().id + ":" + Base64Encode(nonce + tag + text);
}

Result<std::string> Keyring::Open(std::string_view sealed, std::string_view place) const {
  const auto [id, encoded] = Cut(sealed, ':');
  const auto key = std::ranges::find(keys_, id, &Key::id);
  if (key == keys_.end()) {
    return Fail(Code::kInternal, "the master key that sealed {} is not in the key file", place);
  }
  const std::string bytes = Base64Decode(encoded).value_or("");
  if (bytes.size() >= kNonceBytes + kTagBytes) {
    std::string tag = bytes.substr(kNonceBytes, kTagBytes);
    std::string text = bytes.substr(kNonceBytes + kTagBytes);
    if (Gcm(/*seal=*/false, key->bytes, bytes.substr(0, kNonceBytes), place, text, tag))
      return text;
  }
  return Fail(Code::kInternal, "the record of {} is damaged", place);
}

Result<bool> Keyring::Renew(std::string& sealed, std::string_view place) const {
  if (sealed.empty() || sealed.starts_with(keys_.front().id)) return false;
  sealed = Seal(TRY(Open(sealed, place)), place);
  return true;
}

}  // namespace berth
