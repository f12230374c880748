// The guest's side of its network.
#pragma once

#include "http/server.h"
#include "wire/guest.h"

namespace berth::guest {

// Points the resolver at the host, and adds its authority to the system's. It may throw.
Result<> SetUpNetwork(const wire::Setup& setup);
// These send programs that bring their own list of authorities to the system's.
StringMap TrustVariables();

Task<Result<>> DialLoopback(http::Exchange& exchange);
// Only on Linux.
void CutOutboundConnections();

}  // namespace berth::guest
