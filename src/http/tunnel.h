#pragma once

#include <functional>

#include "http/stream.h"

namespace berth::http {

struct TunnelHooks {
  // Told of each run of bytes that passes.
  std::function<void(size_t bytes, bool from_client)> count;
  // If set, gives what the client gets in place of each piece from the server.
  std::function<Result<std::string>(std::string_view piece)> rewrite;
};

// Copies both ways until both have ended. If either fails, both are reset. Bytes between two plain
// sockets stay in the kernel.
Task<> Tunnel(Stream& client, Stream& server, TunnelHooks hooks = {});

}  // namespace berth::http
