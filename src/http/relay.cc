#include "http/relay.h"

namespace berth::http {
namespace {

enum class Fault { kNone, kSource, kDestination };

// Copies a body whose head is queued on `to`.
Task<Fault> Pump(Connection& from, Connection& to,
                 std::function<void(std::string_view, bool last)> observe) {
  // The head leaves with what has arrived so far, and does not wait for more.
  Result<std::string_view> piece = from.TakeBuffered();
  while (piece && !from.incoming().done()) {
    observe(*piece, false);
    if (!co_await to.Write(*piece)) co_return Fault::kDestination;
    piece = co_await from.ReadSome();
  }
  if (!piece) co_return Fault::kSource;
  observe(*piece, true);
  co_return co_await to.End(*piece) ? Fault::kNone : Fault::kDestination;
}

// Returns once the client has gone.
Task<> ForwardRequest(Connection& client, Connection& upstream, Observer* observer) {
  const Fault fault = co_await Pump(client, upstream, [=](std::string_view piece, bool) {
    if (observer != nullptr) observer->OnRequestBody(piece);
  });
  if (fault == Fault::kNone) co_await client.WaitForDisconnect();
  // An upstream that stops reading may still have replied.
  if (fault == Fault::kDestination) co_await Forever();
}

Task<Result<>> ForwardReply(Connection& upstream, Exchange& exchange, FieldFilter passes,
                            Observer* observer) {
  auto head = co_await upstream.ReadResponse(exchange.request.method);
  if (!head) co_return Fail(Code::kBadGateway, "{}", head.error().message);
  if (head->status < 200) co_return Fail(Code::kBadGateway, "unexpected status {}", head->status);
  head->headers.Keep(passes);
  const auto observe = [observer, status = head->status](std::string_view piece, bool last) {
    if (observer != nullptr) observer->OnReplyBody(status, piece, last);
  };
  exchange.Begin(std::move(*head), upstream.incoming().content_length);
  if (co_await Pump(upstream, exchange.connection, observe) != Fault::kNone) {
    co_return Fail(Code::kBadGateway, "the reply was cut short");
  }
  co_return Ok();
}

}  // namespace

Task<Result<>> Relay(Exchange& exchange, Client& upstream, FieldFilter passes, Observer* observer) {
  auto connection = co_await upstream.Acquire();
  if (!connection) co_return Fail(Code::kBadGateway, "{}", connection.error().message);
  Connection& link = **connection;
  link.BeginRequest(exchange.request, exchange.connection.incoming().content_length);
  std::optional<Result<>> replied;
  const bool client_left =
      co_await Race(ForwardRequest(exchange.connection, link, observer),
                    StoreIn(replied, ForwardReply(link, exchange, passes, observer)));
  if (client_left && !exchange.connection.ended()) {
    co_return Fail(Code::kInvalidArgument, "the request was malformed or cut short");
  }
  upstream.Release(std::move(*connection));
  co_return replied.value_or(Ok());
}

}  // namespace berth::http
