#pragma once

#include "http/client.h"
#include "http/server.h"
#include "http/tunnel.h"

namespace berth::http {

// Sees an exchange go by, and may change the reply. As it stands it passes everything on.
class Filter {
 public:
  virtual ~Filter() = default;

  virtual void OnRequestBody(std::string_view /*piece*/) {}
  virtual Result<> OnReplyHead(ResponseHead& /*head*/, std::optional<uint64_t>& /*length*/) {
    return {};
  }
  virtual Task<Result<>> SendReplyBody(Connection& client, std::string_view piece, bool last) {
    return last ? client.End(piece) : client.Write(piece);
  }
  // For what follows a switch of protocols.
  virtual TunnelHooks OnUpgrade() { return {}; }

  std::optional<std::string> request_body;  // If it has been read already.
};

// Passes the exchange's request to `upstream` and the reply back. Both bodies stream at once, in
// fixed memory, and each piece is sent on as it arrives. If either side goes, the other is cut.
// A request with an Upgrade field may become a tunnel. A failure of the upstream is kBadGateway.
Task<Result<>> Relay(Exchange& exchange, Client& upstream, Filter& filter);

}  // namespace berth::http
