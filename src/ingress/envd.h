// What may pass between a client and berth-guest. Both lists name what is allowed.
#pragma once

#include "http/relay.h"

namespace berth::ingress {

bool IsEnvdPath(std::string_view path);

// The request without its token, signature or any other credential.
http::RequestHead ForGuest(http::RequestHead request, const http::Target& target);

// A guest must not set cookies, redirect a client or steer its retries.
class EnvdFilter : public http::Filter {
 public:
  Result<> OnReplyHead(http::ResponseHead& head, std::optional<uint64_t>& length) final;
  Task<Result<>> SendReplyBody(http::Connection& client, std::string_view piece, bool last) final;

 private:
  // Called before the piece is passed on.
  virtual void OnReplyBody(int /*status*/, std::string_view /*piece*/, bool /*last*/) {}

  int status_ = 0;
};

}  // namespace berth::ingress
