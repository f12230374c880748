#include "cluster/peers.h"

#include "crypto/digest.h"
#include "http/relay.h"

namespace berth::cluster {
namespace {

using records::NodeRecord;

constexpr const char* kCertifiedName = "node.berth.invalid";
constexpr std::string_view kToken = "Berth-Token";
constexpr std::string_view kClient = "Berth-Client";
constexpr auto kConnectTime = 2s;
// Longer than a node may wait for a database that has just gone silent.
constexpr auto kAnswerTime = 5s;
constexpr size_t kMaxIdleLinks = 128;  // A new one costs a handshake.
constexpr size_t kMaxReplyBytes = 16 << 20;

Failure Unanswered(const NodeRecord& node) {
  return Fail(Code::kUnavailable, "the node '{}' does not answer; retry shortly",
              records::NameOfNode(node.id));
}

}  // namespace

Peers::Peers(const Executor& executor, tls::Authority authority, std::string token)
    : authority_(std::move(authority)),
      trust_(tls::Trust::Parse(authority_.Certificate()).value()),
      token_(std::move(token)),
      pings_(executor) {}

Task<Result<>> Peers::Secure(http::Stream& stream) {
  return WithTimeout(kAnswerTime, "the handshake",
                     tls::Accept(stream, authority_.Issue(kCertifiedName)));
}

Result<> Peers::Admit(http::Exchange& exchange) const {
  http::Headers& headers = exchange.request.headers;
  if (!SecretsEqual(headers.Get(kToken), token_))
    return Fail(Code::kUnauthenticated, "this port is for the cluster's own nodes");
  exchange.peer = http::ParseEndpoint(headers.Get(kClient)).value_or(exchange.peer);
  headers.Erase(kToken);
  headers.Erase(kClient);
  return {};
}

int Peers::HopsOf(const http::Exchange& exchange) {
  return ParseNumber<uint8_t>(exchange.request.headers.Get(kHops)).value_or(0);
}

http::RequestHead Peers::Stamped(const http::Exchange& exchange) const {
  http::RequestHead head = exchange.request;
  const auto client = exchange.peer.address();
  for (const auto name : {kQuestion, kToken, kClient, kHops}) head.headers.Erase(name);
  head.headers.Add(kToken, token_);
  head.headers.Add(kClient, client.is_v6() ? fmt::format("[{}]:0", client.to_string())
                                           : client.to_string() + ":0");
  head.headers.Add(kHops, std::to_string(HopsOf(exchange) + 1));
  head.headers.Set("X-Request-Id", exchange.id);
  return head;
}

Task<Result<http::Stream>> Peers::Dial(std::string address) {
  const http::Endpoint endpoint = CO_TRY(http::ParseEndpoint(address));
  http::Stream stream = CO_TRY(
      co_await WithTimeout(kConnectTime, "connecting",
                           http::Connect(Socket(co_await asio::this_coro::executor), endpoint)));
  stream.Tune();
  stream.ResetOnClose(true);  // Or a call that was given up would arrive when a partition heals.
  CO_TRY(
      co_await WithTimeout(kAnswerTime, "the handshake", trust_.Connect(stream, kCertifiedName)));
  co_return stream;
}

std::shared_ptr<http::Client> Peers::ClientOf(const NodeRecord& node) {
  auto& client = links_[node.address].client;
  if (!client)
    client = std::make_shared<http::Client>(std::bind_front(&Peers::Dial, this, node.address),
                                            kMaxIdleLinks);
  return client;
}

Task<Result<>> Peers::Reach(NodeRecord node) {
  const auto client = ClientOf(node);
  if (co_await client->Preconnect()) co_return Ok();
  links_[node.address].answers = false;
  co_return Unanswered(node);
}

Task<Result<>> Peers::Forward(NodeRecord node, http::Exchange& exchange) {
  const auto client = ClientOf(node);
  exchange.request = Stamped(exchange);
  exchange.reply_headers = {};
  http::Filter unchanged;
  Result<> relayed = co_await http::Relay(exchange, *client, unchanged);
  // The SDKs take a 502 to mean that the sandbox has ended.
  if (!relayed && relayed.error().code == Code::kBadGateway) co_return Unanswered(node);
  co_return relayed;
}

Task<Result<http::Response>> Peers::Repeat(NodeRecord node, const http::Exchange& exchange,
                                           std::string body) {
  const auto client = ClientOf(node);
  auto reply = co_await client->Fetch(Stamped(exchange), std::move(body), kMaxReplyBytes);
  if (!reply) co_return Unanswered(node);
  reply->headers.Erase("X-Request-Id");
  co_return reply;
}

Task<Result<http::Response>> Peers::Ask(NodeRecord node, std::string question) {
  const auto client = ClientOf(node);
  http::RequestHead head{"GET", "/"};
  head.headers.Add(kToken, token_);
  head.headers.Add(kQuestion, question);
  auto reply = co_await WithTimeout(kAnswerTime, "the question", client->Fetch(std::move(head)));
  if (!reply) co_return Unanswered(node);
  co_return reply;
}

void Peers::Watch(const std::vector<NodeRecord>& nodes) {
  std::erase_if(links_, [&](const auto& entry) {
    const auto& [address, link] = entry;
    if (std::ranges::contains(nodes, address, &NodeRecord::address)) return false;
    if (link.client) link.client->Close();
    return true;
  });
  for (const NodeRecord& node : nodes) {
    if (!std::exchange(links_[node.address].pinging, true)) pings_.Spawn(Ping(node));
  }
}

Task<> Peers::Ping(NodeRecord node) {
  const bool answered = (co_await Ask(node, "ping")).has_value();
  Link& link = links_[node.address];
  link.pinging = false;
  link.answers = answered;
  if (!answered && link.client) std::exchange(link.client, nullptr)->Close();
}

bool Peers::answers(const NodeRecord& node) const {
  const auto link = links_.find(node.address);
  return link == links_.end() || link->second.answers;
}

}  // namespace berth::cluster
