#include "egress/resolver.h"

#include "http/client.h"

namespace berth::egress {
namespace {

constexpr size_t kMaxCached = 10'000;
constexpr size_t kAttempts = 3;
constexpr auto kAttemptTime = 1500ms;  // All of them end before a guest's resolver gives up.

// From a new port each time, which makes an answer hard to forge.
Task<Result<std::string>> AskOverUdp(http::Endpoint server, const dns::Question& question) {
  const int fd = socket(server.protocol().family(), SOCK_DGRAM | SOCK_CLOEXEC, 0);
  UniqueFd owned = CO_TRY(Own(fd, "create a socket"));
  CO_TRY(Check(connect(fd, server.data(), server.size()), "reach the resolver"));
  CO_TRY(WriteAll(fd, question.Query()));
  Descriptor link(co_await asio::this_coro::executor, owned.Release());
  while (true) {
    std::string answer(4096, '\0');
    const auto [error, size] = co_await link.async_read_some(asio::buffer(answer), kAwait);
    if (error) co_return http::Broken(error);
    answer.resize(size);
    if (question.IsAnsweredBy(answer)) co_return answer;
  }
}

Task<Result<std::string>> AskServer(http::Endpoint server, dns::Question question) {
  std::string answer = CO_TRY(co_await AskOverUdp(server, question));
  if (!dns::IsTruncated(answer)) co_return answer;
  const Executor executor = co_await asio::this_coro::executor;
  http::Stream stream = CO_TRY(co_await http::Connect(Socket(executor), server));
  CO_TRY(co_await stream.Write(dns::Framed(question.Query())));
  answer = CO_TRY(co_await ReadDnsMessage(stream));
  if (!question.IsAnsweredBy(answer))
    co_return Fail(Code::kBadGateway, "the answer is to another question");
  co_return answer;
}

}  // namespace

Task<Result<std::string>> ReadDnsMessage(http::Stream& stream) {
  const std::string size = CO_TRY(co_await stream.ReadExactly(2));
  co_return co_await stream.ReadExactly(static_cast<uint8_t>(size[0]) << 8 |
                                        static_cast<uint8_t>(size[1]));
}

std::vector<http::Endpoint> Resolver::ServersIn(std::string_view text) {
  constexpr std::string_view kKeyword = "nameserver";
  std::vector<http::Endpoint> servers;
  for (const auto line : Split(text, '\n')) {
    if (!line.starts_with(kKeyword)) continue;
    const std::string_view rest = Trim(line.substr(kKeyword.size()));
    boost::system::error_code error;
    const auto address = asio::ip::make_address(rest.substr(0, rest.find_first_of(" \t#;")), error);
    if (!error) servers.emplace_back(address, 53);
  }
  if (servers.empty()) servers.emplace_back(asio::ip::address_v4::loopback(), 53);  // As libc does.
  return servers;
}

Task<Result<std::string>> Resolver::Ask(std::string name, uint16_t type) {
  for (size_t attempt = 0; attempt < kAttempts; ++attempt) {
    auto answer = co_await WithTimeout(
        kAttemptTime, "the lookup",
        AskServer(servers_[attempt % servers_.size()], dns::Question::For(name, type)));
    if (answer) co_return answer;
  }
  co_return Fail(Code::kBadGateway, "the host's resolver does not answer");
}

Task<Result<dns::Addresses>> Resolver::Resolve(std::string name) {
  if (const auto known = cache_.find(name);
      known != cache_.end() && Clock::now() < known->second.first) {
    dns::Addresses found = known->second.second;
    found.ttl = std::chrono::floor<std::chrono::seconds>(known->second.first - Clock::now());
    co_return found;
  }
  dns::Addresses found = CO_TRY(dns::Addresses::Parse(CO_TRY(co_await Ask(name, dns::kTypeA))));
  if (cache_.size() >= kMaxCached) cache_.clear();
  if (!found.list.empty() && found.ttl > 0s) cache_[name] = {Clock::now() + found.ttl, found};
  co_return found;
}

}  // namespace berth::egress
