#include "egress/oauth.h"

#include "base/base64.h"
#include "http/client.h"
#include "policy/network.h"

namespace berth::egress {
namespace {

constexpr auto kFetchTime = 20s;
constexpr auto kRest = 2s;
constexpr auto kAssumedLife = 300s;
constexpr auto kKeptFor = 48h;
constexpr size_t kRemembered = 3;

}  // namespace

Task<Result<std::string>> Tokens::Get(records::SecretRecord record, secrets::Secret secret) {
  const Executor executor = co_await asio::this_coro::executor;
  if (!entries_.contains(record.id)) {  // Those of deleted secrets must not pile up.
    std::erase_if(entries_, [](const auto& each) {
      return each.second.fetching.idle() && each.second.fetched_at + kKeptFor < Clock::now();
    });
  }
  Entry& entry = entries_.try_emplace(record.id, executor).first->second;
  const auto turn = co_await entry.fetching.Take();
  if (entry.version == record.version && Clock::now() < entry.renew_at) co_return entry.outcome;
  const auto fetched = co_await WithTimeout(kFetchTime, "fetching a token", Fetch(secret));
  co_await Yield();  // One sandbox's cancelled fetch must not become everybody's failure.
  entry.version = record.version;
  entry.fetched_at = Clock::now();
  if (!fetched) {
    entry.renew_at = entry.fetched_at + kRest;
    co_return entry.outcome = Fail(Code::kBadGateway, "no token for secret '{}': {}", record.name,
                                   fetched.error().message);
  }
  const auto& [token, life] = *fetched;
  entry.renew_at =
      entry.fetched_at + life - std::min<Clock::duration>(Clock::duration(life) / 4, 60s);
  entry.known.insert(entry.known.begin(), token);
  entry.known.resize(std::min(entry.known.size(), kRemembered));
  co_return entry.outcome = token;
}

std::vector<std::string> Tokens::Known(const std::string& secret_id) const {
  const auto found = entries_.find(secret_id);
  return found == entries_.end() ? std::vector<std::string>() : found->second.known;
}

void Tokens::Doubt(const std::string& secret_id) {
  const auto found = entries_.find(secret_id);
  if (found == entries_.end()) return;
  found->second.renew_at = std::min(found->second.renew_at, found->second.fetched_at + kRest);
}

// RFC 6749, section 4.4.
Task<Result<Token>> Tokens::Fetch(const secrets::Secret& secret) {
  const auto url = CO_TRY(secrets::Url::ParseHttps(secret.Text("tokenUrl")));
  http::RequestHead request{"POST",
                            url.target,
                            {{"Host", url.authority},
                             {"Accept", "application/json"},
                             {"Content-Type", "application/x-www-form-urlencoded"}}};
  std::string form = "grant_type=client_credentials";
  for (const char* field : {"scope", "audience"}) {
    if (!secret.Text(field).empty())
      form += fmt::format("&{}={}", field, http::QueryEscape(secret.Text(field)));
  }
  const std::string id = http::QueryEscape(secret.Text("clientId"));
  const std::string password = http::QueryEscape(secret.value);
  if (secret.Text("clientAuth") == "body") {
    form += fmt::format("&client_id={}&client_secret={}", id, password);
  } else {
    request.headers.Add("Authorization", "Basic " + Base64Encode(id + ":" + password));
  }
  http::Client client([&]() -> Task<Result<http::Stream>> {
    const auto to = policy::HostAndPort::Parse(url.authority, 443).value_or(policy::HostAndPort());
    co_return CO_TRY(co_await dialer_.Dial(to, Dialer::Use::kVerifiedTls)).stream;
  });
  const http::Response reply = CO_TRY(co_await client.Fetch(std::move(request), std::move(form)));
  if (reply.status != 200)
    co_return Fail(Code::kBadGateway, "its server answered {}", reply.status);
  co_return ParseTokenReply(reply.body);
}

Result<Token> ParseTokenReply(std::string_view body) {
  const json::object fields = ParseObject(body).value_or(json::object());
  std::string token = OptionalOr<std::string>(fields, "access_token").value_or("");
  if (token.empty()) return Fail(Code::kBadGateway, "its server's reply has no access_token");
  // Some servers send the number as a string.
  const auto as_text =
      ParseNumber<int64_t>(OptionalOr<std::string>(fields, "expires_in").value_or(""));
  const int64_t life =
      Required<int64_t>(fields, "expires_in").value_or(as_text.value_or(kAssumedLife.count()));
  return Token{std::move(token), std::chrono::seconds(std::clamp<int64_t>(life, 0, 86'400))};
}

}  // namespace berth::egress
