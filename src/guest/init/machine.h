// The duties of a sandbox's PID 1. Everything that changes the machine as a whole is in this
// folder, and none of it runs in an ordinary process.
#pragma once

#include "base/fd.h"
#include "guest/init/kernel.h"
#include "http/server.h"
#include "wire/guest.h"

namespace berth::guest {

// Fails unless this is PID 1. Sets the limits that commands inherit. `boot` means that it is the
// first process of a virtual machine, and not of gVisor.
Result<std::unique_ptr<Kernel>> BecomeInit(bool boot);

// Bound to the private link, so that code in the guest cannot reach it through loopback.
Result<UniqueFd> ListenToHost();
bool IsHost(const http::Endpoint& peer);

// Gives a clone the host's time and entropy of its own, as far as its kernel allows. gVisor
// allows neither, and takes both from the host anyway.
void Refresh(const wire::Init& init);

}  // namespace berth::guest
