// Which host a guest names, in a TLS hello or an HTTP head.
#pragma once

#include "http/message.h"
#include "http/stream.h"
#include "policy/policy.h"

namespace berth::egress {

// Notes in `flow` the protocol that a guest speaks and the host that it names. What it has sent
// stays in `unread`.
Task<Result<>> ReadName(http::Stream& guest, policy::Flow& flow);

// The name in the request's only Host field. Nothing if that is missing, repeated or an address.
std::optional<std::string> HostOf(const http::RequestHead& request);

}  // namespace berth::egress
