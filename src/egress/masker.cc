#include "egress/masker.h"

#include <boost/algorithm/string/replace.hpp>
#include <cstring>

#include "http/message.h"

namespace berth::egress {
namespace {

constexpr size_t kShortestBytes = 5;
constexpr uint8_t kFinal = 0x80;
constexpr uint8_t kControl = 0x08;

std::string Frame(uint8_t first_byte, std::string_view payload) {
  const size_t size = payload.size();
  const int extra = size < 126 ? 0 : size <= UINT16_MAX ? 2 : 8;
  const size_t second_byte = extra == 0 ? size : extra == 2 ? 126 : 127;
  std::string frame = {static_cast<char>(first_byte), static_cast<char>(second_byte)};
  for (int i = extra - 1; i >= 0; --i) frame += static_cast<char>(size >> (8 * i));
  return frame.append(payload);
}

}  // namespace

void Masker::Add(std::string_view secret) {
  if (secret.size() < kShortestBytes) return;
  const std::string quoted = Serialize(json::string(secret));
  const std::string in_json = quoted.substr(1, quoted.size() - 2);
  for (const std::string& spelling : {std::string(secret), http::QueryEscape(secret), in_json,
                                      boost::algorithm::replace_all_copy(in_json, "/", "\\/")}) {
    if (!std::ranges::contains(secrets_, spelling)) secrets_.push_back(spelling);
  }
}

void Masker::Cover(std::string_view text, std::string& masked) const {
  for (const std::string& secret : secrets_) {
    for (size_t at = 0; at < text.size(); ++at) {
      const void* found = memmem(&text[at], text.size() - at, secret.data(), secret.size());
      if (found == nullptr) break;
      at = static_cast<const char*>(found) - text.data();
      if (masked.empty()) masked = text;
      masked.replace(at, secret.size(), secret.size(), '*');
    }
  }
}

size_t Masker::UndecidedEnd(std::string_view text) const {
  size_t longest = 0;
  for (const std::string& secret : secrets_) {
    for (size_t size = std::min(secret.size() - 1, text.size()); size > longest; --size) {
      if (text[text.size() - size] == secret.front() &&
          secret.starts_with(text.substr(text.size() - size)))
        longest = size;
    }
  }
  return longest;
}

std::string_view Masker::Mask(std::string_view piece, bool last) {
  output_.clear();
  std::string_view text = piece;
  if (!held_.empty()) {
    text = joined_.assign(held_).append(piece);
    output_.assign(held_masked_).append(piece);
  }
  Cover(text, output_);
  const std::string_view masked = output_.empty() ? text : output_;
  const size_t decided = text.size() - (last ? 0 : UndecidedEnd(text));
  held_ = text.substr(decided);
  held_masked_ = masked.substr(decided);
  return masked.substr(0, decided);
}

std::string Masker::MaskWhole(std::string text) const {
  std::string masked;
  Cover(text, masked);
  return masked.empty() ? std::move(text) : std::move(masked);
}

Result<std::string> WebSocketMasker::Mask(std::string_view piece) {
  std::string_view input = unread_.append(piece);
  std::string output;
  while (left_ > 0 ? !input.empty() : TRY(TakeHeader(input, output))) {
    const std::string_view payload = input.substr(0, left_);
    input.remove_prefix(payload.size());
    left_ -= payload.size();
    const bool ends_message = final_ && left_ == 0;
    const std::string_view masked = masker_.Mask(payload, ends_message);
    if (ends_message || !masked.empty()) {
      output += Frame((ends_message ? kFinal : 0) | std::exchange(opcode_, 0), masked);
    }
  }
  unread_ = std::string(input);
  return output;
}

// Control frames, which are short and may come between fragments, pass whole.
Result<bool> WebSocketMasker::TakeHeader(std::string_view& input, std::string& output) {
  while (input.size() >= 2) {
    const uint8_t first = input[0];
    const uint8_t second = input[1];
    const bool control = (first & kControl) != 0;
    if ((first & 0x70) != 0 || second > (control ? 125 : 127)) {
      return Fail(Code::kBadGateway, "a WebSocket frame is compressed or malformed");
    }
    const size_t extra = second == 126 ? 2 : second == 127 ? 8 : 0;
    if (input.size() < 2 + (control ? second : extra)) break;
    if (control) {
      output += Frame(first, masker_.MaskWhole(std::string(input.substr(2, second))));
      input.remove_prefix(2 + second);
      continue;
    }
    left_ = extra == 0 ? second : 0;
    for (const uint8_t byte : input.substr(2, extra)) left_ = left_ << 8 | byte;
    final_ = (first & kFinal) != 0;
    opcode_ |= first & 0x0f;
    input.remove_prefix(2 + extra);
    return true;
  }
  return false;
}

}  // namespace berth::egress
