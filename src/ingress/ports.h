// Requests for a guest's own servers.
#pragma once

#include "http/server.h"
#include "ingress/destination.h"
#include "sandbox/sandbox.h"

namespace berth::ingress {

// Checks the traffic token, wakes the sandbox, and relays without any of Berth's credentials.
Task<Result<>> ServePort(http::Exchange& exchange, records::Records& records,
                         std::shared_ptr<sandbox::Sandbox> sandbox, uint16_t port, bool own_origin);

}  // namespace berth::ingress
