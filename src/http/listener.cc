#include "http/listener.h"

#include "base/log.h"
#include "base/text.h"

namespace berth::http {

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

Task<std::pair<Stream, Endpoint>> Accept(Descriptor& listener) {
  listener.non_blocking(true);
  while (true) {
    Endpoint peer;
    socklen_t size = peer.capacity();
    // Not Asio's accept, which leaves the socket open across exec.
    const int fd = accept4(listener.native_handle(), peer.data(), &size, SOCK_CLOEXEC);
    if (fd >= 0) {
      co_return std::pair(Stream{Socket(listener.get_executor(), peer.protocol(), fd)}, peer);
    }
    if (errno == EAGAIN) {
      co_await listener.async_wait(Descriptor::wait_read, kAwait);
    } else if (errno != ECONNABORTED) {
      LogFailure(FailErrno("accept"));
      co_await Sleep(100ms);  // Out of descriptors or memory: let some connections finish.
    }
  }
}

}  // namespace berth::http
