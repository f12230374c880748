// Answers a guest's lookups, whichever server it meant them for.
#pragma once

#include "egress/context.h"

namespace berth::egress {

// Both run until cancelled, and the second until its stream ends.
Task<> ServeDnsOverUdp(std::shared_ptr<Context> context, UniqueFd socket);
Task<> ServeDnsOverTcp(std::shared_ptr<Context> context, http::Stream stream);

}  // namespace berth::egress
