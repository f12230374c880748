#include "egress/name_service.h"

#include <netinet/in.h>

#include <cstring>

namespace berth::egress {
namespace {

using dns::Status;

constexpr size_t kMaxUdpBytes = 512;
constexpr size_t kLookupsAtOnce = 64;
constexpr size_t kMaxNames = 1024;

Task<Result<std::string>> FindAddresses(Context& context, const dns::Question& question,
                                        Entry& entry) {
  Dialer& dialer = context.services.dialer;
  const bool proxied = context.policy->socks || dialer.has_http_proxy();
  auto found = co_await dialer.resolver().Resolve(question.name);
  dns::Addresses addresses = found.value_or(dns::Addresses());
  const size_t closed = std::erase_if(
      addresses.list, [&](const auto& address) { return dialer.closed().Contains(address); });
  if (addresses.list.empty() && proxied)
    co_return question.Reply(Status::kNoError, {&policy::kUnresolved, 1}, 10s);
  if (addresses.list.empty() && closed > 0) co_return Fail(Code::kPermissionDenied, "closed range");
  CO_TRY(std::move(found));
  if (context.names.size() >= kMaxNames) context.names.clear();
  for (const policy::Address& address : addresses.list) context.names[address] = question.name;
  if (!addresses.list.empty()) entry.address = addresses.list.front().to_string();
  co_return question.Reply(addresses.status, addresses.list, addresses.ttl);
}

Task<Result<std::string>> Look(Context& context, const dns::Question& question, Entry& entry) {
  if (!context.policy->MayResolve(question.name))
    co_return Fail(Code::kPermissionDenied, "denyOut 0.0.0.0/0");
  const std::string* pattern = policy::FindPattern(context.policy->allowed_names, question.name);
  entry.rule = pattern != nullptr ? "allowOut " + *pattern : "default";
  if (question.type == dns::kTypeA) co_return co_await FindAddresses(context, question, entry);
  co_return question.Adopt(
      CO_TRY(co_await context.services.dialer.resolver().Ask(question.name, question.type)));
}

// Empty for no reply.
Task<std::string> Answer(Context& context, std::string query, size_t most_bytes) {
  const auto question = dns::Question::Parse(query);
  if (!question) co_return dns::MalformedReply(query);
  // A guest has no IPv6, and the other two would offer it ways to hide the server's name.
  if (question->type == dns::kTypeAaaa || question->type == dns::kTypeHttps ||
      question->type == dns::kTypeServiceBinding) {
    co_return question->Reply(context.policy->MayResolve(question->name) ? Status::kNoError
                                                                         : Status::kNoSuchName);
  }
  Entry entry{.kind = "dns", .name = question->name, .port = 53};
  auto answer = co_await Look(context, *question, entry);
  if (!answer) entry.Failed(answer.error());
  context.Log(entry);
  if (answer) co_return answer->size() > most_bytes ? question->TruncatedReply() : *answer;
  // Clients would try again after "refused", and this is final at once.
  co_return question->Reply(entry.verdict == "denied" ? Status::kNoSuchName : Status::kFailure);
}

// A datagram, with the address that it was sent to, from which the reply must come.
struct Datagram {
  msghdr Header() {
    data = {bytes.data(), bytes.size()};
    return {&peer, sizeof peer, &data, 1, control.data(), control.size()};
  }

  std::string bytes = std::string(kMaxUdpBytes * 8, '\0');
  sockaddr_in peer{};
  iovec data{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(in_pktinfo))> control{};
};

Task<> AnswerDatagram(std::shared_ptr<Context> context, std::shared_ptr<Descriptor> socket,
                      Datagram datagram) {
  datagram.bytes = co_await Answer(*context, std::move(datagram.bytes), kMaxUdpBytes);
  const msghdr header = datagram.Header();
  if (!datagram.bytes.empty()) sendmsg(socket->native_handle(), &header, MSG_DONTWAIT);
}

}  // namespace

Task<> ServeDnsOverUdp(std::shared_ptr<Context> context, UniqueFd fd) {
  const Executor executor = co_await asio::this_coro::executor;
  const auto socket = std::make_shared<Descriptor>(executor, fd.Release());
  TaskSet lookups(executor);
  while (true) {
    co_await socket->async_wait(Descriptor::wait_read, kAwait);
    // Past either limit, queries wait in the guest's own socket buffer, or are dropped from it.
    if (const auto wait = context->lookups.Take(1h); wait > 0s) co_await Sleep(wait);
    while (lookups.size() >= kLookupsAtOnce) co_await Sleep(5ms);
    Datagram datagram;
    msghdr header = datagram.Header();
    const ssize_t size = recvmsg(socket->native_handle(), &header, MSG_DONTWAIT);
    if (size <= 0) continue;
    datagram.bytes.resize(size);
    lookups.Spawn(AnswerDatagram(context, socket, std::move(datagram)));
  }
}

Task<> ServeDnsOverTcp(std::shared_ptr<Context> context, http::Stream stream) {
  while (auto query = co_await WithTimeout(30s, "the query", ReadDnsMessage(stream))) {
    if (const auto wait = context->lookups.Take(1h); wait > 0s) co_await Sleep(wait);
    const std::string answer = co_await Answer(*context, std::move(*query), UINT16_MAX);
    if (answer.empty() || !co_await stream.Write(dns::Framed(answer))) break;
  }
}

}  // namespace berth::egress
