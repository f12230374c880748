// A slot's network: one private link between host and guest, and no way out.
#pragma once

#include "base/fd.h"

namespace berth::helper {

// The host's end of the link.
inline constexpr const char* kGatewayInterface = "gw0";

// Moves the calling process into a new, empty network namespace, and returns it.
Result<UniqueFd> EnterNewNetwork();

// Makes the link as a veth pair. The guest's end is `eth0`, configured as the guest should see it.
Result<> AddVethLink();

}  // namespace berth::helper
