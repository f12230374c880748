// Hands a guest's outbound traffic to sockets in its own namespace, with its destinations intact.
// While nobody holds them, all of it is refused.
#pragma once

#include "base/fd.h"

namespace berth::helper {

// Each acts on the caller's network namespace.
Result<> SetTrap();
Result<UniqueFd> OpenTcpTrap();
Result<UniqueFd> OpenDnsTrap();

}  // namespace berth::helper
