#include "http/parser.h"

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <cstring>
#include <limits>

namespace berth::http {
namespace {

namespace beast = boost::beast::http;
using boost::beast::error_code;
using Text = boost::beast::string_view;

template <bool kIsRequest>
class BeastParser final : public Parser, beast::basic_parser<kIsRequest> {
 public:
  explicit BeastParser(bool skip_body) {
    this->header_limit(kMaxHeadBytes);
    this->body_limit(std::numeric_limits<uint64_t>::max());
    this->skip(skip_body);
  }

  Result<size_t> Parse(std::span<char> input) override {
    body = {};
    const bool in_head = !head_done();
    this->eager(!in_head);
    error_code error;
    const size_t consumed = this->put(boost::asio::const_buffer(input.data(), input.size()), error);
    // Beast applies its limit to each call alone.
    if (in_head) head_bytes_ += consumed;
    if (error == beast::error::header_limit || head_bytes_ > kMaxHeadBytes) {
      return Fail(Code::kTooLarge, "the HTTP head is larger than {} KiB", kMaxHeadBytes / 1024);
    }
    if (error && error != beast::error::need_more) {
      return Fail(Code::kInvalidArgument, "malformed HTTP: {}", error.message());
    }
    return consumed;
  }

  Result<> ParseEndOfStream() override {
    error_code error;
    if (head_done()) this->put_eof(error);
    if (!done()) return Fail(Code::kCanceled, "the connection was closed");
    return {};
  }

  bool head_done() const override { return this->is_header_done(); }
  bool done() const override { return this->is_done(); }
  bool keep_alive() const override { return beast::basic_parser<kIsRequest>::keep_alive(); }

 private:
  void on_request_impl(beast::verb, Text method, Text target, int version, error_code&) override {
    request.method = method;
    request.target = target;
    http_1_0 = version == 10;
  }

  void on_response_impl(int status, Text, int, error_code&) override { response.status = status; }

  void on_field_impl(beast::field field, Text name, Text value, error_code& error) override {
    if (head_done()) return;  // Trailers are dropped.
    switch (field) {
      case beast::field::expect:
        expects_continue = EqualsIgnoreCase(value, "100-continue");
        break;
      case beast::field::transfer_encoding:
        // Anything else leaves two readers room to disagree on where the message ends.
        if (framed || http_1_0 || !EqualsIgnoreCase(value, "chunked")) {
          error = beast::error::bad_transfer_encoding;
        }
        [[fallthrough]];
      case beast::field::content_length:
        framed = true;
        break;
      case beast::field::connection:
      case beast::field::keep_alive:
        break;
      default:
        (kIsRequest ? request.headers : response.headers).Add(name, value);
    }
  }

  void on_header_impl(error_code&) override {
    if (const auto length = beast::basic_parser<kIsRequest>::content_length()) {
      Parser::content_length = *length;
    } else if (kIsRequest && !this->chunked()) {
      Parser::content_length = 0;
    }
  }

  size_t on_body_impl(Text piece, error_code&) override {
    if (body.empty()) {
      body = {const_cast<char*>(piece.data()), piece.size()};  // It is part of Parse's input.
    } else {
      std::memmove(body.data() + body.size(), piece.data(), piece.size());
      body = {body.data(), body.size() + piece.size()};
    }
    return piece.size();
  }

  size_t on_chunk_body_impl(uint64_t, Text piece, error_code& error) override {
    return on_body_impl(piece, error);
  }

  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  size_t head_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Parser> Parser::ForRequest() {
  return std::make_unique<BeastParser<true>>(/*skip_body=*/false);
}

std::unique_ptr<Parser> Parser::ForResponse(std::string_view request_method) {
  return std::make_unique<BeastParser<false>>(/*skip_body=*/request_method == "HEAD");
}

std::string_view ReasonPhrase(int status) {
  return beast::obsolete_reason(beast::int_to_status(status));
}

}  // namespace berth::http
