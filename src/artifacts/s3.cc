#include "artifacts/s3.h"

#include "base/log.h"
#include "base/random.h"
#include "crypto/digest.h"

namespace berth::artifacts {
namespace {

constexpr int kAttempts = 5;
constexpr auto kFirstBackoff = 100ms;
constexpr auto kQuietTime = 1s;
constexpr auto kProbeTime = 2s;
constexpr auto kKeepAliveTime = 15s;  // A firewall may forget an idle connection, and not say so.
constexpr size_t kHashedInPlaceBytes = 64 * 1024;

Failure OutOfService() {
  return Fail(Code::kUnavailable, "the server cannot use its bucket just now; retry shortly");
}

// Tenants may read this, and S3's own words can name the operator's account.
Failure Refused(const Error& error) {
  return Failure(Error{Code::kUnavailable,
                       fmt::format("the server's bucket refuses it ({}); check --bucket, "
                                   "--bucket-region and the AWS keys",
                                   Trim(Cut(error.message, ':').first)),
                       EACCES});
}

std::string Variable(const char* name) {
  const char* value = getenv(name);
  return std::string(Trim(value == nullptr ? "" : value));
}

// Gives kBadGateway for what is worth another attempt, or else kPermissionDenied.
Result<http::Response> Judge(const S3::Request& request, http::Response reply) {
  const int status = reply.status;
  // Completing an upload can fail after its status has been sent.
  const bool failed =
      status / 100 != 2 || (request.method == "POST" && reply.body.contains("<Error>"));
  if (!failed) return reply;
  const std::string_view code = Element(reply.body, "Code");
  if (std::ranges::contains(request.answers, status) && code != "NoSuchBucket") return reply;
  const bool passing = status >= 500 || status == 200 || status == 408 || status == 409 ||
                       status == 429 || code == "RequestTimeout" ||
                       code == "XAmzContentSHA256Mismatch";
  return Fail(passing ? Code::kBadGateway : Code::kPermissionDenied, "{} {}: {}", status,
              code.substr(0, 100), Element(reply.body, "Message").substr(0, 300));
}

}  // namespace

std::vector<std::string_view> Elements(std::string_view xml, std::string_view name) {
  const std::string open = fmt::format("<{}>", name);
  const std::string close = fmt::format("</{}>", name);
  std::vector<std::string_view> texts;
  for (size_t at = 0; (at = xml.find(open, at)) != std::string_view::npos;) {
    const size_t start = at + open.size();
    at = xml.find(close, start);
    if (at != std::string_view::npos) texts.push_back(xml.substr(start, at - start));
  }
  return texts;
}

std::string_view Element(std::string_view xml, std::string_view name) {
  const auto texts = Elements(xml, name);
  return texts.empty() ? "" : texts.front();
}

Result<std::shared_ptr<S3>> S3::Open(const BucketSettings& settings, egress::Settings egress,
                                     tls::Trust trust) {
  const auto url = egress::ParseUrl(settings.url);
  const std::string path = url ? std::string(url->encoded_path()) : "";
  if (!IsWord(path, "/-_.") || Split(path, '/').empty() || url->has_query()) {
    return Fail(Code::kInvalidArgument,
                "--bucket must read http(s)://HOST[:PORT]/BUCKET[/PREFIX], with only letters, "
                "digits and '-_.' in those last two");
  }
  egress::AwsCredentials credentials{Variable("AWS_ACCESS_KEY_ID"),
                                     Variable("AWS_SECRET_ACCESS_KEY"),
                                     Variable("AWS_SESSION_TOKEN"), settings.region, "s3"};
  if (credentials.access_key_id.empty() || credentials.secret_key.empty()) {
    return Fail(Code::kInvalidArgument,
                "--bucket needs the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  return std::make_shared<S3>(*url, std::move(credentials), std::move(egress), std::move(trust));
}

S3::S3(boost::urls::url url, egress::AwsCredentials credentials, egress::Settings egress,
       tls::Trust trust)
    : url_(std::move(url)),
      credentials_(std::move(credentials)),
      dialer_(std::move(egress), std::move(trust)) {
  for (const std::string_view segment : Split(url_.encoded_path(), '/')) {
    if (bucket_.empty()) {
      bucket_ = segment;
    } else {
      prefix_.append(segment).append("/");
    }
  }
}

Task<Result<http::Response>> S3::Call(Request request) {
  std::string hash;
  const auto digest = [&] {
    hash = Hex(Sha256(request.body));
    return Ok();
  };
  CO_TRY(request.body.size() > kHashedInPlaceBytes ? co_await Offload(digest) : digest());
  for (int attempt = 1;; ++attempt) {
    auto reply = co_await Attempt(request, hash);
    if (reply) co_return reply;
    if (reply.error().code != Code::kBadGateway || attempt == kAttempts) {
      LogError("bucket: {} /{}: {}", request.method, request.key, reply.error().message);
      failed_at_ = Clock::now();
      co_return reply.error().code == Code::kPermissionDenied ? Refused(reply.error())
                                                              : OutOfService();
    }
    const auto backoff = kFirstBackoff * (1 << (attempt - 1));
    co_await Sleep(backoff - backoff * static_cast<uint8_t>(RandomBytes(1)[0]) / 512);
  }
}

Task<Result<std::shared_ptr<void>>> S3::Queue(Turns& turns) {
  const Clock::time_point asked_at = Clock::now();
  auto turn = co_await turns.Take();
  if (failed_at_ > asked_at) co_return OutOfService();
  co_return turn;
}

Task<Result<http::Response>> S3::Attempt(const Request& request, std::string_view hash) {
  const bool small = request.method == "HEAD" || request.method == "DELETE";
  std::optional<Result<http::Response>> reply;
  if (!co_await Race(StoreIn(reply, Exchange(request, hash)),
                     WatchForSilence(small ? 15s : 120s))) {
    client_.reset();
    co_return Fail(Code::kUnavailable, "it does not answer");
  }
  if (!*reply) co_return Fail(Code::kBadGateway, "{}", reply->error().message);
  heard_at_ = Clock::now();
  co_return Judge(request, std::move(**reply));
}

Task<Result<http::Response>> S3::Exchange(const Request& request, std::string_view hash) {
  http::RequestHead head{request.method, "/" + bucket_, request.headers};
  if (!request.key.empty()) head.target += "/" + prefix_ + request.key;
  if (!request.query.empty()) head.target += "?" + request.query;
  head.headers.Set("Host", url_.encoded_host_and_port());
  head.headers.Set("User-Agent", "berth");
  CO_TRY(egress::SignForAws(head, hash, credentials_, Now()));

  if (!client_ || Clock::now() > heard_at_ + kKeepAliveTime) {
    client_ = std::make_shared<http::Client>(
        [this] { return egress::DialUrl(dialer_, egress::Reach::kClosedRangesToo, url_); });
  }
  const auto client = client_;
  const auto connection = CO_TRY(co_await client->Acquire());
  connection->BeginRequest(head, request.body.size(),
                           /*has_body=*/head.method == "PUT" || head.method == "POST");
  // In pieces, or a fast peer would keep the thread encrypting.
  constexpr size_t kPieceBytes = 512 * 1024;
  for (size_t at = 0; at < request.body.size(); at += kPieceBytes) {
    CO_TRY(co_await connection->Write(request.body.substr(at, kPieceBytes)));
    co_await Yield();
  }
  CO_TRY(co_await connection->End());
  http::ResponseHead reply = CO_TRY(co_await connection->ReadResponse(head.method));
  std::string body = head.method == "HEAD" ? "" : CO_TRY(co_await connection->ReadAll(kPartBytes));
  client->Release(connection);
  co_return http::Response{reply.status, std::move(reply.headers), std::move(body)};
}

// A slow call differs from a lost one in that a new connection still gets some reply.
Task<> S3::WatchForSilence(Clock::duration limit) {
  for (const auto deadline = Clock::now() + limit; Clock::now() < deadline;) {
    co_await Sleep(kQuietTime);
    if (Clock::now() < heard_at_ + kQuietTime) continue;
    const auto probe =
        co_await WithTimeout(kProbeTime, "a probe",
                             egress::Request(dialer_, egress::Reach::kClosedRangesToo,
                                             {"HEAD", std::string(url_.buffer())}, ""));
    if (probe) heard_at_ = Clock::now();
    if (Clock::now() > heard_at_ + kProbeTime) co_return;
  }
}

}  // namespace berth::artifacts
