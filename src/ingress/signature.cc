#include "ingress/signature.h"

#include <linux/limits.h>

#include "base/base64.h"
#include "crypto/digest.h"

namespace berth::ingress {

Result<std::optional<SignedUrl>> SignedUrl::Parse(std::string_view method,
                                                  const http::Target& target) {
  const auto signature = target.Query("signature");
  if (target.path != "/files" || !signature) return std::optional<SignedUrl>();
  SignedUrl url;
  url.signature_ = *signature;
  std::ranges::replace(url.signature_, ' ', '+');  // A URL that was pasted without its escapes.
  url.before_token_ = fmt::format("{}:{}:{}:", target.Query("path").value_or(""),
                                  method == "GET" || method == "HEAD" ? "read" : "write",
                                  target.Query("username").value_or(""));
  // It is hashed once for every sandbox, before anyone is authenticated.
  if (url.before_token_.size() > PATH_MAX + 256) {
    return Fail(Code::kInvalidArgument, "the path is longer than {} bytes", PATH_MAX);
  }
  if (const auto expiry = target.Query("signature_expiration")) {
    url.expiry_ = ParseNumber<int64_t>(*expiry);
    if (!url.expiry_) {
      return Fail(Code::kInvalidArgument, "'signature_expiration' must be a Unix time in seconds");
    }
  }
  return std::optional(std::move(url));
}

bool SignedUrl::SignedWith(std::string_view access_token) const {
  std::string text = before_token_ + std::string(access_token);
  if (expiry_) text += fmt::format(":{}", *expiry_);
  std::string expected = "v1_" + Base64Encode(Sha256(text));
  std::erase(expected, '=');
  return SecretsEqual(expected, signature_);
}

bool SignedUrl::Expired(Time now) const {
  return expiry_ && *expiry_ < now.time_since_epoch() / 1s;
}

}  // namespace berth::ingress
