// Reads the requests of one connection, checks each, adds its credentials and masks its reply.
#pragma once

#include "egress/context.h"

namespace berth::egress {

// Serves `guest`, on which TLS has not begun, until either end closes. Every request must be for
// the flow's name. If the verdict is a denial, the first gets a 403 that says so. `address` is kept
// at the one that was last dialled.
Task<> Inspect(Context& context, http::Stream guest, policy::Flow flow, policy::Verdict verdict,
               std::string& address);

}  // namespace berth::egress
