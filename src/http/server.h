// Serving HTTP/1.1.
#pragma once

#include <functional>
#include <string>

#include "base/async.h"
#include "base/fd.h"
#include "http/connection.h"
#include "http/listener.h"
#include "http/message.h"

namespace berth::http {

// One request and its reply. Read the body from `connection`, and stream a reply to it.
struct Exchange {
  RequestHead request;
  Target target;
  Endpoint peer;
  Connection& connection;
  std::string id;  // Names it in the log.
  // Added to the reply, whichever way it is made.
  Headers reply_headers;
  // Keeps the connection from being closed to make room, until only the client is waited for.
  std::shared_ptr<void> work;
  // Counts the work as an owner's. Each may have seven eighths of the room that the others leave.
  std::function<Result<>(const std::string& owner)> charge;

  void Begin(ResponseHead head, std::optional<uint64_t> length);
  Task<Result<>> Reply(Response response);
};

// An error as a client may see it. A fault's cause may name the host's paths or hold a guest's
// text, so it goes to the log instead.
Error ForClient(const Exchange& exchange, Error error);

// If it fails before beginning a reply, the client gets ErrorResponse. A reply that was begun and
// not ended cuts the connection. A request body that it leaves unread is drained.
using Handler = std::function<Task<Result<>>(Exchange&)>;

// Answers one connection's requests. It leaves `Exchange::target` empty.
Task<> Converse(Stream stream, Endpoint peer, Handler handler);

struct ServeOptions {
  std::function<bool(const Endpoint&)> admit;     // Vets each peer.
  std::function<Task<Result<>>(Stream&)> secure;  // May give a new connection a cipher.
  // One more closes the connection that has waited longest for its client. So that there is always
  // such a one, requests may occupy only seven eighths of them, and further ones get 503.
  size_t max_connections = SIZE_MAX;
};

// Serves until cancelled, which also cancels the handlers.
Task<> Serve(UniqueFd listener, Handler handler, ServeOptions options = {});

}  // namespace berth::http
