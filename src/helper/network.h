// A slot's network: one private link between host and guest, and no way out.
#pragma once

#include "base/fd.h"

namespace berth::helper {

// Moves the calling process into a new, empty network namespace, and returns it.
Result<UniqueFd> EnterNewNetwork();

// A TCP socket in the calling process's network namespace.
Result<UniqueFd> NewSocket();

// Makes the link as a veth pair. The guest's end is `eth0`, configured as the guest should see it.
Result<> AddVethLink();

// Makes the link as a tap, which only `owner` may attach to. It goes with the namespace.
Result<> AddTapLink(uid_t owner);

}  // namespace berth::helper
