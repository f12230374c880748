#include "http/gunzip.h"

#include <new>

namespace berth::http {
namespace {

constexpr size_t kOutputBytes = 128 * 1024;
constexpr int kGzipOnly = 16;

}  // namespace

Gunzip::Gunzip() : output_(kOutputBytes, '\0') {
  if (inflateInit2(&stream_, MAX_WBITS + kGzipOnly) != Z_OK) throw std::bad_alloc();
}

Result<std::string_view> Gunzip::Inflate(std::string_view& input) {
  stream_.next_out = reinterpret_cast<Bytef*>(output_.data());
  stream_.avail_out = output_.size();
  do {
    if (member_ended_ && input.empty()) break;
    if (member_ended_) inflateReset(&stream_);
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(input.data()));
    stream_.avail_in = input.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR) {
      return Fail(Code::kInvalidArgument, "malformed gzip: {}",
                  stream_.msg != nullptr ? stream_.msg : zError(status));
    }
    member_ended_ = status == Z_STREAM_END;
    input.remove_prefix(input.size() - stream_.avail_in);
  } while (!input.empty() && stream_.avail_out > 0);
  return std::string_view(output_.data(), output_.size() - stream_.avail_out);
}

Result<> Gunzip::Finish() const {
  if (member_ended_) return {};
  return Fail(Code::kInvalidArgument, "the gzip stream is cut short");
}

}  // namespace berth::http
