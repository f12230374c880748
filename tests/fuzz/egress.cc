// What guests, resolvers, proxies and token servers send to the gateway.
#include "egress/dns.h"
#include "egress/host_name.h"
#include "egress/oauth.h"
#include "egress/proxies.h"
#include "egress/resolver.h"
#include "fuzz.h"

namespace berth::fuzz {
namespace {

namespace dns = egress::dns;

void CheckDns(std::string_view input) {
  std::ignore = dns::Addresses::Parse(input);
  const auto asked = dns::Question{"id", std::string("\1a\0\0\1\0\1", 7), "a", dns::kTypeA};
  if (asked.IsAnsweredBy(input)) {
    dns::IsTruncated(input);
    REQUIRE(asked.Adopt(std::string(input)).size() == input.size());
  }

  const auto question = dns::Question::Parse(input);
  if (!question) return REQUIRE(dns::MalformedReply(input).size() <= input.size());
  const auto again = dns::Question::Parse(question->Query());
  REQUIRE(again && again->name == question->name && again->type == question->type);

  const std::vector addresses(20, policy::kUnresolved);
  const std::string reply = question->Reply(dns::Status::kNoError, addresses, 1s);
  const auto found = dns::Addresses::Parse(reply);
  REQUIRE(reply.size() <= 512 && question->IsAnsweredBy(reply) && found && !found->list.empty());
}

// The name decides the verdict, so a guest must not change it by how it cuts up what it sends.
std::string NameIn(std::string_view input, size_t piece_size) {
  http::Stream guest = Saying(input, piece_size);
  policy::Flow flow;
  std::ignore = Await(egress::ReadName(guest, flow));
  REQUIRE(input.starts_with(guest.unread));
  REQUIRE(flow.name.empty() || policy::ParseName(flow.name) == flow.name);
  return flow.name;
}

void CheckProxyReplies(std::string_view input) {
  const policy::HostAndPort to{"example.com", 443};
  http::Stream stream = Saying(input, 8 * PieceSize(input));
  const bool tunnelled =
      input.starts_with('H')
          ? Await(egress::AskHttpProxy(stream, {}, to)).has_value()
          : Await(egress::AskSocksProxy(stream, {.username = "u"}, to)).has_value();
  REQUIRE(!tunnelled || input.starts_with("HTTP/1.") || input.starts_with('\5'));
}

void CheckSettings(std::string_view input) {
  egress::Resolver::ServersIn(input);
  // The host is fixed, since Parse would look a name up.
  const auto proxy =
      egress::HttpProxy::Parse(fmt::format("{}@127.0.0.1:1", input), {std::string(input)});
  if (proxy) REQUIRE(proxy->endpoint.address().is_loopback());
}

// The first byte chooses the parsers.
void FuzzEgress(std::string_view input) {
  if (input.empty()) return;
  const std::string_view rest = input.substr(1);
  switch (input.front()) {
    case 'd':
      return CheckDns(rest);
    case 'f': {
      http::Stream stream = Saying(rest, 8 * PieceSize(rest));
      const auto message = Await(egress::ReadDnsMessage(stream));
      return REQUIRE(!message || rest.starts_with(dns::Framed(*message)));
    }
    case 'n':
      return REQUIRE(NameIn(rest, SIZE_MAX) == NameIn(rest, PieceSize(rest) + rest.size() / 8));
    case 'p':
      return CheckProxyReplies(rest);
    case 't': {
      const auto token = egress::ParseTokenReply(rest);
      return REQUIRE(!token || (!token->text.empty() && token->life >= 0s && token->life <= 24h));
    }
    default:
      return CheckSettings(rest);
  }
}
FUZZ_TARGET(egress, FuzzEgress);

}  // namespace
}  // namespace berth::fuzz
