#include "http/server.h"

#include "base/log.h"
#include "base/random.h"

namespace berth::http {
namespace {

Task<Result<>> Answer(Exchange& exchange, const Handler& handler) {
  exchange.request = CO_TRY(co_await exchange.connection.ReadRequest());
  exchange.target = CO_TRY(Target::Parse(exchange.request.target));
  co_return co_await handler(exchange);
}

// Closing with input unread would reset the connection, and the client would lose the reply.
Task<> DiscardUntilClosed(Socket& socket) {
  shutdown(socket.native_handle(), SHUT_WR);
  std::array<char, 4096> discarded;
  while (!std::get<0>(co_await socket.async_read_some(asio::buffer(discarded), kAwait))) {
  }
}

Task<> Converse(Socket socket, Endpoint peer, std::shared_ptr<const Handler> handler) {
  const auto connection = Connection::Create(std::move(socket));
  do {
    Exchange exchange{.peer = peer, .connection = *connection};
    const Result<> answered = co_await Answer(exchange, *handler);
    if (!answered && !connection->begun() && answered.error().code != Code::kCanceled) {
      std::ignore = co_await exchange.Reply(ErrorResponse(answered.error()));
    }
    if (!connection->ended()) co_return;
    while (connection->incoming().head_done() && !connection->incoming().done() &&
           !connection->incoming().expects_continue && co_await connection->ReadSome()) {
    }
  } while (connection->reusable());
  co_await Race(DiscardUntilClosed(connection->socket()), Sleep(5s));
}

}  // namespace

void Exchange::Begin(ResponseHead head, std::optional<uint64_t> length) {
  for (const auto& [name, value] : reply_headers) head.headers.Set(name, value);
  connection.BeginResponse(head, length);
}

Task<Result<>> Exchange::Reply(Response response) {
  Begin({response.status, std::move(response.headers)}, response.body.size());
  co_return co_await connection.End(response.body);
}

Error ForClient(const Exchange& exchange, Error error) {
  if (error.code != Code::kInternal && error.code != Code::kBadGateway &&
      error.code != Code::kDeadlineExceeded) {
    return error;
  }
  const std::string reference = RandomId(8);
  LogError("[{}] {} {}: {}", reference, exchange.request.method, exchange.target.path,
           error.message);
  error = NoticeFullDisk(std::move(error));
  if (error.code == Code::kDiskFull) return error;
  return {error.code,
          fmt::format("the server failed; its log has the cause under [{}]", reference)};
}

Result<Endpoint> ParseEndpoint(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host == "localhost") host = "127.0.0.1";
  boost::system::error_code error;
  const auto address = asio::ip::make_address(host, error);
  const auto port = ParseNumber<uint16_t>(text.substr(colon + 1));
  if (error || !port) {
    return Fail(Code::kInvalidArgument, "'{}' is not an address and port like 127.0.0.1:7860",
                text);
  }
  return Endpoint(address, *port);
}

Result<UniqueFd> Listen(const Endpoint& endpoint, std::string_view device) {
  UniqueFd fd = TRY(
      Own(socket(endpoint.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket"));
  const int on = 1;
  setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  if (!device.empty()) {
    TRY(Check(setsockopt(fd.get(), SOL_SOCKET, SO_BINDTODEVICE, device.data(), device.size()),
              "bind to {}", device));
  }
  if (bind(fd.get(), endpoint.data(), endpoint.size()) < 0 || listen(fd.get(), SOMAXCONN) < 0) {
    const int number = errno;
    return FailWithErrno(number, fmt::format("cannot listen on port {} of {}", endpoint.port(),
                                             endpoint.address().to_string()));
  }
  return fd;
}

Endpoint LocalEndpoint(int socket) {
  Endpoint endpoint;
  socklen_t size = endpoint.capacity();
  getsockname(socket, endpoint.data(), &size);
  return endpoint;
}

Task<> Serve(UniqueFd listener, Handler handler, std::function<bool(const Endpoint&)> admit) {
  const Executor executor = co_await asio::this_coro::executor;
  const asio::generic::stream_protocol protocol(LocalEndpoint(listener.get()).protocol());
  Descriptor acceptor(executor, listener.Release());
  acceptor.non_blocking(true);
  const auto shared_handler = std::make_shared<const Handler>(std::move(handler));
  TaskSet conversations(executor);
  while (true) {
    Endpoint peer;
    socklen_t size = peer.capacity();
    // Not Asio's accept, which leaves the socket open across exec.
    UniqueFd fd(accept4(acceptor.native_handle(), peer.data(), &size, SOCK_CLOEXEC));
    if (fd) {
      if (admit && !admit(peer)) continue;
      conversations.Spawn(Converse(Socket(executor, protocol, fd.Release()), peer, shared_handler));
    } else if (errno == EAGAIN) {
      co_await acceptor.async_wait(Descriptor::wait_read, kAwait);
    } else if (errno != ECONNABORTED) {
      LogError("{}", FailErrno("accept").value().message);
      co_await Sleep(100ms);  // Out of descriptors or memory: let some connections finish.
    }
  }
}

}  // namespace berth::http
