// Hides secrets in what a guest receives, by stars of the same length.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace berth::egress {

class Masker {
 public:
  // Also its URL and JSON spellings. One so short that it would turn up by chance is left out.
  void Add(std::string_view secret);
  bool empty() const { return secrets_.empty(); }

  // Takes the next piece of a stream, and gives what can be passed on. It holds back only an end
  // that may be the start of a secret. The result is valid until the next call, or as long as
  // `piece`.
  std::string_view Mask(std::string_view piece, bool last);
  std::string MaskWhole(std::string text) const;

 private:
  // Stars out in `masked` the secrets that `text` holds. `masked` is copied from it on the first.
  void Cover(std::string_view text, std::string& masked) const;
  size_t UndecidedEnd(std::string_view text) const;

  std::vector<std::string> secrets_;
  std::string held_;
  std::string held_masked_;  // It may overlap a secret that has been found.
  std::string joined_;
  std::string output_;
};

// The same for the frames that a WebSocket server sends. A message may leave in more fragments.
class WebSocketMasker {
 public:
  explicit WebSocketMasker(Masker masker) : masker_(std::move(masker)) {}
  Result<std::string> Mask(std::string_view piece);

 private:
  // False if more is needed.
  Result<bool> TakeHeader(std::string_view& input, std::string& output);

  Masker masker_;
  std::string unread_;
  uint64_t left_ = 0;  // Of the present frame.
  bool final_ = false;
  uint8_t opcode_ = 0;  // For the next fragment to leave.
};

}  // namespace berth::egress
