#include "http/client.h"

namespace berth::http {

Task<Result<std::shared_ptr<Connection>>> Client::Acquire() {
  while (!idle_.empty()) {
    auto connection = std::move(idle_.back());
    idle_.pop_back();
    if (connection->Quiet()) co_return connection;
  }
  if (!closed_) {
    auto connection = Connection::Create(CO_TRY(co_await dial_()));
    std::erase_if(all_, [](const auto& weak) { return weak.expired(); });
    all_.push_back(connection);
    if (!closed_) co_return connection;
  }
  co_return Fail(Code::kCanceled, "the connection was closed");
}

Task<Result<>> Client::Preconnect() {
  auto connection = CO_TRY(co_await Acquire());
  idle_.push_back(std::move(connection));
  co_return Ok();
}

void Client::Release(std::shared_ptr<Connection> connection) {
  if (connection->reusable() && idle_.size() < most_idle_) {
    connection->Rest();
    idle_.push_back(std::move(connection));
  }
}

Task<Result<Response>> Client::Fetch(RequestHead head, std::string body, size_t limit) {
  auto connection = CO_TRY(co_await Acquire());
  if (!head.headers.Find("Host")) head.headers.Add("Host", "localhost");
  connection->BeginRequest(head, body.size());
  CO_TRY(co_await connection->End(body));
  ResponseHead reply = CO_TRY(co_await connection->ReadResponse(head.method));
  std::string content = CO_TRY(co_await connection->ReadAll(limit));
  Release(std::move(connection));
  co_return Response{reply.status, std::move(reply.headers), std::move(content)};
}

void Client::Close() {
  closed_ = true;
  for (const auto& weak : std::exchange(all_, {})) {
    if (const auto connection = weak.lock()) connection->Close();
  }
  idle_.clear();
}

Task<Result<Stream>> Connect(Socket socket, asio::generic::stream_protocol::endpoint endpoint) {
  const auto [error] = co_await socket.async_connect(endpoint, kAwait);
  if (error)
    co_return Failure(
        Error{Code::kBadGateway, "cannot connect: " + error.message(), error.value()});
  co_return Stream{std::move(socket)};
}

}  // namespace berth::http
