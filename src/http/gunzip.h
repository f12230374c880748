#pragma once

#include <zlib.h>

#include <string>
#include <string_view>

#include "base/result.h"

namespace berth::http {

// Decompresses a gzip stream of one or more members, in fixed memory.
class Gunzip {
 public:
  Gunzip();
  Gunzip(const Gunzip&) = delete;
  ~Gunzip() { inflateEnd(&stream_); }

  // Takes from the front of `input`, and returns a piece that is valid until the next call. Empty
  // means that it needs more input.
  Result<std::string_view> Inflate(std::string_view& input);
  // Fails if the input stopped within a member.
  Result<> Finish() const;

 private:
  z_stream stream_{};
  bool member_ended_ = false;
  std::string output_;
};

}  // namespace berth::http
