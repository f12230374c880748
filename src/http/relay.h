#pragma once

#include "http/client.h"
#include "http/server.h"

namespace berth::http {

// Sees an exchange go by, each part before it is passed on.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void OnRequestBody(std::string_view piece) = 0;
  virtual void OnReplyBody(int status, std::string_view piece, bool last) = 0;
};

// Passes the exchange's request to `upstream` and the reply back. Both bodies stream at once, in
// fixed memory, and each piece is sent on as it arrives. If either side goes, the other is cut.
// A failure of the upstream is kBadGateway. Only the reply's fields that `passes` names are kept.
Task<Result<>> Relay(Exchange& exchange, Client& upstream, FieldFilter passes,
                     Observer* observer = nullptr);

}  // namespace berth::http
