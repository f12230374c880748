// Calling one HTTP server over kept-alive connections.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "http/connection.h"

namespace berth::http {

class Client {
 public:
  using Dial = std::function<Task<Result<Stream>>()>;

  explicit Client(Dial dial, size_t most_idle = 8)
      : dial_(std::move(dial)), most_idle_(most_idle) {}

  // Makes a connection ahead of need.
  Task<Result<>> Preconnect();
  // An idle connection, or else a new one.
  Task<Result<std::shared_ptr<Connection>>> Acquire();
  // Keeps the connection for later if its exchange ended cleanly.
  void Release(std::shared_ptr<Connection> connection);

  // One whole exchange. A reply longer than `limit` is an error.
  Task<Result<Response>> Fetch(RequestHead head, std::string body = {}, size_t limit = 64 * 1024);

  // Cuts every connection, those in use too, and refuses to make more.
  void Close();

 private:
  Dial dial_;
  size_t most_idle_;
  std::vector<std::shared_ptr<Connection>> idle_;
  std::vector<std::weak_ptr<Connection>> all_;
  bool closed_ = false;
};

// Connects a socket, which may have been made in another network namespace.
Task<Result<Stream>> Connect(Socket socket, asio::generic::stream_protocol::endpoint endpoint);

}  // namespace berth::http
