// Which sandbox and port a request is for.
#pragma once

#include "http/message.h"
#include "records/types.h"

namespace berth::ingress {

struct Destination {
  std::string id;
  std::optional<uint16_t> port;  // Nothing if malformed.
  bool own_origin = false;       // Whether the Host names it, and so a browser keeps it apart.
};

// From a Host like "8000-<id>.<domain>", or else from the routing headers.
std::optional<Destination> NamedDestination(const http::Headers& headers);

// Whether a request would find it running.
bool Reachable(const records::SandboxRecord& record);
http::Response NotRunning(std::string_view id);

// A guest's bytes that are served from the API's origin must not run there.
inline const http::Headers kInertHeaders = {{"Content-Security-Policy", "sandbox"},
                                            {"X-Content-Type-Options", "nosniff"}};

}  // namespace berth::ingress
