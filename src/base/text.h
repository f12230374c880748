// Small string helpers.
#pragma once

#include <charconv>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace berth {

using StringMap = std::map<std::string, std::string, std::less<>>;

// The pieces between separators, less the empty ones.
std::vector<std::string_view> Split(std::string_view text, char separator);

// What stands before and after the first separator. Without one, everything is before.
std::pair<std::string_view, std::string_view> Cut(std::string_view text, char separator);

std::string_view Trim(std::string_view text);
std::string Lower(std::string_view text);
// Whether it is not empty, and has only ASCII letters, digits and `others`.
bool IsWord(std::string_view text, std::string_view others);
bool EqualsIgnoreCase(std::string_view left, std::string_view right);

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ValidUtf8(std::string text);

// Escapes control characters, so that the text stays on one line and cannot drive a terminal.
std::string Printable(std::string_view text);

// The number on the line "<name> <number>" of a kernel's statistics file, or 0.
int64_t Counter(std::string_view lines, std::string_view name);

// The whole text as a decimal number.
template <class Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  if (error != std::errc() || stop != end) return std::nullopt;
  return number;
}

}  // namespace berth
