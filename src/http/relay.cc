#include "http/relay.h"

namespace berth::http {
namespace {

constexpr int kSwitchingProtocols = 101;
constexpr int kMaxInterimReplies = 16;

enum class Fault { kNone, kSource, kDestination };

// Copies a body whose head is queued, through `send(piece, last)`.
template <class Send>
Task<Fault> Pump(Connection& from, Send send) {
  // The head leaves with what has arrived so far, and does not wait for more.
  Result<std::string_view> piece = from.TakeBuffered();
  while (piece && !from.incoming().done()) {
    if (!co_await send(*piece, false)) co_return Fault::kDestination;
    piece = co_await from.ReadSome();
  }
  if (!piece) co_return Fault::kSource;
  co_return co_await send(*piece, true) ? Fault::kNone : Fault::kDestination;
}

// Returns once the client has gone.
Task<> ForwardRequest(Connection& client, Connection& upstream, Filter& filter) {
  const Fault fault = co_await Pump(client, [&](std::string_view piece, bool last) {
    if (filter.request_body) piece = *filter.request_body;
    filter.OnRequestBody(piece);
    return last ? upstream.End(piece) : upstream.Write(piece);
  });
  if (fault == Fault::kNone) co_await client.WaitForDisconnect();
  // An upstream that stops reading may still have replied.
  if (fault == Fault::kDestination) co_await Forever();
}

Task<Result<ResponseHead>> ReadFinalHead(Connection& upstream, const RequestHead& request) {
  for (int i = 0; i < kMaxInterimReplies; ++i) {
    auto head = co_await upstream.ReadResponse(request.method);
    if (!head) co_return Fail(Code::kBadGateway, "{}", head.error().message);
    if (head->status >= 200) co_return head;
    if (head->status != kSwitchingProtocols) continue;
    if (request.headers.Find("Upgrade")) co_return head;
    break;
  }
  co_return Fail(Code::kBadGateway, "unexpected interim reply");
}

// Gives the reply's status.
Task<Result<int>> ForwardReply(Connection& upstream, Exchange& exchange, Filter& filter) {
  ResponseHead head = CO_TRY(co_await ReadFinalHead(upstream, exchange.request));
  std::optional<uint64_t> length = upstream.incoming().content_length;
  CO_TRY(filter.OnReplyHead(head, length));
  const int status = head.status;
  exchange.Begin(std::move(head), length);
  const Fault fault = co_await Pump(upstream, [&](std::string_view piece, bool last) {
    return filter.SendReplyBody(exchange.connection, piece, last);
  });
  if (fault != Fault::kNone) co_return Fail(Code::kBadGateway, "the reply was cut short");
  co_return status;
}

}  // namespace

Task<Result<>> Relay(Exchange& exchange, Client& upstream, Filter& filter) {
  auto connection = co_await upstream.Acquire();
  if (!connection) {
    co_return Failure(
        Error{Code::kBadGateway, connection.error().message, connection.error().error_number});
  }
  Connection& link = **connection;
  const Parser& incoming = exchange.connection.incoming();
  link.BeginRequest(exchange.request, incoming.content_length, incoming.framed);
  std::optional<Result<int>> status;
  const bool client_left = co_await Race(ForwardRequest(exchange.connection, link, filter),
                                         StoreIn(status, ForwardReply(link, exchange, filter)));
  if (client_left && !exchange.connection.ended()) {
    co_return Fail(Code::kInvalidArgument, "the request was malformed or cut short");
  }
  if (status && CO_TRY(*status) == kSwitchingProtocols) {
    co_await Tunnel(exchange.connection.Upgrade(), link.Upgrade(), filter.OnUpgrade());
  }
  upstream.Release(std::move(*connection));
  co_return Ok();
}

}  // namespace berth::http
