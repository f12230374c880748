#include "base/base64.h"

#include <immintrin.h>

#include <array>
#include <cstdint>

namespace berth {
namespace {

constexpr std::string_view kAlphabet =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr uint8_t kNotADigit = 0xFF;
constexpr auto kDigitValues = [] {
  std::array<uint8_t, 256> values;
  values.fill(kNotADigit);
  for (size_t value = 0; value < kAlphabet.size(); ++value) values[kAlphabet[value]] = value;
  values['-'] = values['+'];
  values['_'] = values['/'];
  return values;
}();

// Encodes 24 bytes at a time, by the method of Muła and Lemire (2018). Returns how many it took.
__attribute__((target("avx2"))) size_t EncodeBlocks(std::string_view bytes, char* text) {
  const __m256i spread =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(1, 0, 2, 1, 4, 3, 5, 4, 7, 6, 8, 7, 10, 9, 11, 10));
  // What to add to a value in each range of the alphabet: a-z, each of 0-9, '+', '/' and A-Z.
  const __m256i offsets = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(71, -4, -4, -4, -4, -4, -4, -4, -4, -4, -4, -19, -16, 65, 0, 0));
  size_t taken = 0;
  // Each half loads 16 bytes to use 12.
  for (; taken + 28 <= bytes.size(); taken += 24, text += 32) {
    const __m256i groups = _mm256_shuffle_epi8(
        _mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(&bytes[taken + 12]),
                            reinterpret_cast<const __m128i*>(&bytes[taken])),
        spread);
    // The multiplications shift each six bits into a byte of their own.
    const __m256i values =
        _mm256_mulhi_epu16(groups & _mm256_set1_epi32(0x0FC0FC00), _mm256_set1_epi32(0x04000040)) |
        _mm256_mullo_epi16(groups & _mm256_set1_epi32(0x003F03F0), _mm256_set1_epi32(0x01000010));
    const __m256i ranges = _mm256_subs_epu8(values, _mm256_set1_epi8(51)) |
                           (_mm256_cmpgt_epi8(_mm256_set1_epi8(26), values) & _mm256_set1_epi8(13));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(text),
                        _mm256_add_epi8(values, _mm256_shuffle_epi8(offsets, ranges)));
  }
  return taken;
}

}  // namespace

void AppendBase64(std::string& text, std::string_view bytes) {
  const size_t start = text.size();
  text.append(Base64Size(bytes.size()), '=');
  char* out = text.data() + start;
  if (__builtin_cpu_supports("avx2")) {
    const size_t taken = EncodeBlocks(bytes, out);
    bytes.remove_prefix(taken);
    out += Base64Size(taken);
  }
  uint32_t bits = 0;
  int count = 0;
  for (const uint8_t byte : bytes) {
    bits = bits << 8 | byte;
    for (count += 8; count >= 6; count -= 6) *out++ = kAlphabet[bits >> (count - 6) & 63];
  }
  if (count > 0) *out = kAlphabet[bits << (6 - count) & 63];
}

std::string Base64Encode(std::string_view bytes) {
  std::string text;
  AppendBase64(text, bytes);
  return text;
}

Result<std::string> Base64Decode(std::string_view text) {
  if (text.size() % 4 == 0 && text.ends_with('=')) text.remove_suffix(text.ends_with("==") ? 2 : 1);
  if (text.size() % 4 == 1) return Fail(Code::kInvalidArgument, "the base64 is cut short");
  std::string bytes(text.size() * 3 / 4, '\0');
  char* out = bytes.data();
  uint32_t bits = 0;
  int count = 0;
  for (const uint8_t digit : text) {
    const uint8_t value = kDigitValues[digit];
    if (value == kNotADigit)
      return Fail(Code::kInvalidArgument, "the base64 has a stray character");
    bits = bits << 6 | value;
    count += 6;
    if (count >= 8) *out++ = static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

}  // namespace berth
