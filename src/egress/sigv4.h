// AWS Signature Version 4.
#pragma once

#include "base/time.h"
#include "http/message.h"

namespace berth::egress {

inline constexpr std::string_view kPayloadHashField = "X-Amz-Content-SHA256";

struct AwsCredentials {
  std::string access_key_id;
  std::string secret_key;
  std::string session_token;
  std::string region;
  std::string service;
};

// Replaces whatever signature the request has, and returns the new one. `payload_hash` is the
// body's SHA-256 in hexadecimal, or one of AWS's words for an unsigned body.
Result<std::string> SignForAws(http::RequestHead& request, std::string_view payload_hash,
                               const AwsCredentials& credentials, Time now);

}  // namespace berth::egress
