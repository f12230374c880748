// The server's side of Connect calls. A method's error reaches the client in Connect's shape.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "guest/feed.h"
#include "http/server.h"
#include "wire/connect.h"

namespace berth::guest {

// Handlers by method and path, as in "GET /health".
using Routes = std::map<std::string, http::Handler, std::less<>>;

struct Call {
  const http::RequestHead& head() const { return exchange.request; }

  http::Exchange& exchange;
  Clock::time_point deadline;
  json::object request;
};

// The whole body of a request that is one JSON object.
Task<Result<json::object>> ReadObject(http::Exchange& exchange);

// Runs `work` unless the deadline passes or the client leaves first.
Task<Result<>> WhileWanted(Call& call, Task<Result<>> work);

http::Handler Unary(std::function<Task<Result<json::object>>(Call&)> method);

// A unary reply of the form `{"<key>":[...]}`, sent as it grows.
class ListReply {
 public:
  ListReply(http::Exchange& exchange, std::string_view key);

  Task<Result<>> Add(json::value item);
  Task<Result<>> End();

 private:
  http::Exchange& exchange_;
  std::string unsent_;
  bool empty_ = true;
};

http::Handler UnaryList(std::string key, std::function<Task<Result<>>(Call&, ListReply&)> method);

// The method either fails or delivers the feed.
http::Handler ServerStream(std::function<Task<Result<>>(Call&, std::shared_ptr<Feed>)> method);

// The messages of a streamed request, as they arrive.
class RequestStream {
 public:
  explicit RequestStream(http::Connection& connection) : connection_(connection) {}

  // Nothing at the end.
  Task<Result<std::optional<json::object>>> Next();

 private:
  http::Connection& connection_;
  wire::FrameSplitter splitter_;
};

// The reply is one empty message.
http::Handler ClientStream(std::function<Task<Result<>>(RequestStream&)> method);

}  // namespace berth::guest
