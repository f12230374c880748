// Signed calls to S3, over kept-alive connections, with retries.
#pragma once

#include "artifacts/bucket_settings.h"
#include "egress/request.h"
#include "egress/sigv4.h"
#include "http/client.h"

namespace berth::artifacts {

inline constexpr size_t kPartBytes = 8 << 20;

class S3 {
 public:
  struct Request {
    std::string method;
    std::string key;  // Within the prefix. Empty for the bucket itself.
    std::string query;
    http::Headers headers;
    std::string_view body;
    std::vector<int> answers;  // The statuses, besides 2xx, that are no failure.
  };

  static Result<std::shared_ptr<S3>> Open(const BucketSettings& settings, egress::Settings egress,
                                          tls::Trust trust);
  S3(boost::urls::url url, egress::AwsCredentials credentials, egress::Settings egress,
     tls::Trust trust);

  // Empty, or else it ends with a slash.
  const std::string& prefix() const { return prefix_; }
  // Logs why it fails, and gives kUnavailable: with EACCES if waiting will not help.
  Task<Result<http::Response>> Call(Request request);
  // Waits for a turn, but fails if a call has meanwhile, so that a queue need not time out singly.
  Task<Result<std::shared_ptr<void>>> Queue(Turns& turns);

 private:
  Task<Result<http::Response>> Attempt(const Request& request, std::string_view hash);
  Task<Result<http::Response>> Exchange(const Request& request, std::string_view hash);
  Task<> WatchForSilence(Clock::duration limit);

  boost::urls::url url_;
  std::string bucket_, prefix_;
  egress::AwsCredentials credentials_;
  egress::Dialer dialer_;
  std::shared_ptr<http::Client> client_;
  Clock::time_point heard_at_, failed_at_;
};

// The text of each element with this name. S3's replies need no more of XML.
std::vector<std::string_view> Elements(std::string_view xml, std::string_view name);
// That of the first, or nothing.
std::string_view Element(std::string_view xml, std::string_view name);

}  // namespace berth::artifacts
