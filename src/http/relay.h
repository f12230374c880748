#pragma once

#include "http/client.h"
#include "http/server.h"

namespace berth::http {

// Passes the exchange's request to `upstream` and the reply back. Both bodies stream at once, in
// fixed memory, and each piece is sent on as it arrives. If either side goes, the other is cut.
// A failure of the upstream is kBadGateway. Only the reply's fields that `passes` names are kept.
Task<Result<>> Relay(Exchange& exchange, Client& upstream, FieldFilter passes);

}  // namespace berth::http
