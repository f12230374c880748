#include "guest/rpc.h"

#include "guest/errors.h"

namespace berth::guest {
namespace {

constexpr size_t kListBatchBytes = 64 * 1024;
constexpr auto kDefaultKeepalive = 90s;

// A field that counts `Unit`s. Absent and zero both give nothing.
template <class Unit>
Result<std::optional<Clock::duration>> DurationField(const http::RequestHead& head,
                                                     std::string_view name) {
  constexpr uint64_t kLongest = Unit(std::chrono::years(100)).count();
  const auto count = ParseNumber<uint64_t>(head.headers.Find(name).value_or("0"));
  if (!count) return Fail(Code::kInvalidArgument, "{} must be a whole number", name);
  if (*count == 0) return std::nullopt;
  return Unit(std::min(*count, kLongest));
}

// Checks the fields that every call may have, and returns its deadline.
Result<Clock::time_point> Accept(const http::RequestHead& head) {
  for (const auto* name : {"Content-Encoding", "Connect-Content-Encoding"}) {
    if (head.headers.Find(name).value_or("identity") != "identity") {
      return Fail(Code::kInvalidArgument, "{} must be 'identity'", name);
    }
  }
  if (head.headers.Get("Content-Type").contains("proto")) {
    return Fail(Code::kInvalidArgument, "messages must be JSON, not binary protobuf");
  }
  const auto timeout = TRY(DurationField<std::chrono::milliseconds>(head, "Connect-Timeout-Ms"));
  return timeout ? Clock::now() + *timeout : Clock::time_point::max();
}

Task<Result<Call>> ReadUnary(http::Exchange& exchange) {
  const Clock::time_point deadline = CO_TRY(Accept(exchange.request));
  json::object request = CO_TRY(co_await ReadObject(exchange));
  co_return Call{exchange, deadline, std::move(request)};
}

Task<Result<Call>> ReadOnlyFrame(http::Exchange& exchange) {
  const Clock::time_point deadline = CO_TRY(Accept(exchange.request));
  RequestStream stream(exchange.connection);
  auto request = CO_TRY(co_await stream.Next());
  if (!request || CO_TRY(co_await stream.Next())) {
    co_return Fail(Code::kInvalidArgument, "the request must be exactly one frame");
  }
  co_return Call{exchange, deadline, std::move(*request)};
}

http::Response UnaryError(const Error& error) {
  return http::JsonResponse(wire::ConnectStatus(error.code), wire::ConnectError(error));
}

http::Response StreamReply(std::string frames) {
  return {200, {{"Content-Type", std::string(wire::kStreamContentType)}}, std::move(frames)};
}

http::Response StreamError(const Error& error) {
  return StreamReply(wire::LastFrame(Failure(error)));
}

// The server keeps a handler alive while it runs, so these coroutines may use their captures.
http::Handler Reporting(http::Response (*report)(const Error&), http::Handler handler) {
  return [=](http::Exchange& exchange) -> Task<Result<>> {
    Result<> result = co_await handler(exchange);
    if (result || exchange.connection.begun()) co_return result;
    co_return co_await exchange.Reply(report(Classify(std::move(result.error()))));
  };
}

Task<Result<>> Until(Clock::time_point deadline, Task<Result<>> work) {
  if (deadline == Clock::time_point::max()) return work;
  return WithTimeout(deadline - Clock::now(), "the call", std::move(work));
}

}  // namespace

Task<Result<json::object>> ReadObject(http::Exchange& exchange) {
  const std::string body = CO_TRY(co_await exchange.connection.ReadAll(wire::kMaxMessageBytes));
  co_return ParseObject(body);
}

Task<Result<>> WhileWanted(Call& call, Task<Result<>> work) {
  std::optional<Result<>> result;
  co_await Race(StoreIn(result, Until(call.deadline, std::move(work))),
                call.exchange.connection.WaitForDisconnect());
  co_return result.value_or(Fail(Code::kCanceled, "the client has gone"));
}

http::Handler Unary(std::function<Task<Result<json::object>>(Call&)> method) {
  return Reporting(UnaryError, [=](http::Exchange& exchange) -> Task<Result<>> {
    Call call = CO_TRY(co_await ReadUnary(exchange));
    const json::value reply = CO_TRY(co_await method(call));
    co_return co_await exchange.Reply(http::JsonResponse(200, reply));
  });
}

ListReply::ListReply(http::Exchange& exchange, std::string_view key)
    : exchange_(exchange), unsent_(fmt::format(R"({{"{}":[)", key)) {}

Task<Result<>> ListReply::Add(json::value item) {
  if (!std::exchange(empty_, false)) unsent_ += ',';
  unsent_ += Serialize(item);
  if (unsent_.size() < kListBatchBytes) co_return Ok();
  if (!exchange_.connection.begun()) {
    exchange_.Begin({200, {{"Content-Type", std::string(wire::kUnaryContentType)}}}, std::nullopt);
  }
  CO_TRY(co_await exchange_.connection.Write(unsent_));
  unsent_.clear();
  co_return Ok();
}

Task<Result<>> ListReply::End() {
  unsent_ += "]}";
  if (exchange_.connection.begun()) return exchange_.connection.End(unsent_);
  return exchange_.Reply(
      {200, {{"Content-Type", std::string(wire::kUnaryContentType)}}, std::move(unsent_)});
}

http::Handler UnaryList(std::string key, std::function<Task<Result<>>(Call&, ListReply&)> method) {
  return Reporting(UnaryError, [=](http::Exchange& exchange) -> Task<Result<>> {
    Call call = CO_TRY(co_await ReadUnary(exchange));
    ListReply reply(exchange, key);
    CO_TRY(co_await method(call, reply));
    co_return co_await reply.End();
  });
}

http::Handler ServerStream(std::function<Task<Result<>>(Call&, std::shared_ptr<Feed>)> method) {
  return Reporting(StreamError, [=](http::Exchange& exchange) -> Task<Result<>> {
    Call call = CO_TRY(co_await ReadOnlyFrame(exchange));
    const auto keepalive =
        CO_TRY(DurationField<std::chrono::seconds>(call.head(), "Keepalive-Ping-Interval"));
    const Executor executor = co_await asio::this_coro::executor;
    co_return co_await method(call, std::make_shared<Feed>(executor, call.deadline,
                                                           keepalive.value_or(kDefaultKeepalive)));
  });
}

Task<Result<std::optional<json::object>>> RequestStream::Next() {
  while (true) {
    if (const auto frame = CO_TRY(splitter_.Next())) co_return CO_TRY(ParseObject(frame->message));
    const std::string_view piece = CO_TRY(co_await connection_.ReadSome());
    if (piece.empty()) break;
    splitter_.Append(piece);
  }
  if (!splitter_.empty()) co_return Fail(Code::kInvalidArgument, "the request ends within a frame");
  co_return std::nullopt;
}

http::Handler ClientStream(std::function<Task<Result<>>(RequestStream&)> method) {
  return Reporting(StreamError, [=](http::Exchange& exchange) -> Task<Result<>> {
    const Clock::time_point deadline = CO_TRY(Accept(exchange.request));
    RequestStream stream(exchange.connection);
    CO_TRY(co_await Until(deadline, method(stream)));
    co_return co_await exchange.Reply(
        StreamReply(wire::MessageFrame("{}") + wire::LastFrame(Ok())));
  });
}

}  // namespace berth::guest
