#include "http/relay.h"

namespace berth::http {
namespace {

enum class Fault { kNone, kSource, kDestination };

// Copies a body whose head is queued on `to`.
Task<Fault> Pump(Connection& from, Connection& to) {
  // The head leaves with what has arrived so far, and does not wait for more.
  Result<std::string_view> piece = from.TakeBuffered();
  while (piece && !from.incoming().done()) {
    if (!co_await to.Write(*piece)) co_return Fault::kDestination;
    piece = co_await from.ReadSome();
  }
  if (!piece) co_return Fault::kSource;
  co_return co_await to.End(*piece) ? Fault::kNone : Fault::kDestination;
}

// Returns once the client has gone.
Task<> ForwardRequest(Connection& client, Connection& upstream) {
  const Fault fault = co_await Pump(client, upstream);
  if (fault == Fault::kNone) co_await client.WaitForDisconnect();
  // An upstream that stops reading may still have replied.
  if (fault == Fault::kDestination) co_await Forever();
}

Task<Result<>> ForwardReply(Connection& upstream, Exchange& exchange, FieldFilter passes) {
  auto head = co_await upstream.ReadResponse(exchange.request.method);
  if (!head) co_return Fail(Code::kBadGateway, "{}", head.error().message);
  if (head->status < 200) co_return Fail(Code::kBadGateway, "unexpected status {}", head->status);
  head->headers.Keep(passes);
  exchange.Begin(std::move(*head), upstream.incoming().content_length);
  if (co_await Pump(upstream, exchange.connection) != Fault::kNone) {
    co_return Fail(Code::kBadGateway, "the reply was cut short");
  }
  co_return Ok();
}

}  // namespace

Task<Result<>> Relay(Exchange& exchange, Client& upstream, FieldFilter passes) {
  auto connection = co_await upstream.Acquire();
  if (!connection) co_return Fail(Code::kBadGateway, "{}", connection.error().message);
  Connection& link = **connection;
  link.BeginRequest(exchange.request, exchange.connection.incoming().content_length);
  std::optional<Result<>> replied;
  const bool client_left = co_await Race(ForwardRequest(exchange.connection, link),
                                         StoreIn(replied, ForwardReply(link, exchange, passes)));
  if (client_left && !exchange.connection.ended()) {
    co_return Fail(Code::kInvalidArgument, "the request was malformed or cut short");
  }
  upstream.Release(std::move(*connection));
  co_return replied.value_or(Ok());
}

}  // namespace berth::http
