// Signed /files URLs, which stand in for a sandbox's access token.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "base/time.h"
#include "http/message.h"

namespace berth::ingress {

class SignedUrl {
 public:
  // Nothing unless the request is for /files and has a signature.
  static Result<std::optional<SignedUrl>> Parse(std::string_view method,
                                                const http::Target& target);

  bool SignedWith(std::string_view access_token) const;
  bool Expired(Time now) const;

 private:
  std::string signature_;
  std::string before_token_;
  std::optional<int64_t> expiry_;
};

}  // namespace berth::ingress
