#pragma once

#include "guest/init/kernel.h"
#include "guest/process/table.h"
#include "guest/rpc.h"
#include "guest/sandbox.h"

namespace berth::guest {

// The methods of `process.Process`. `kernel` may be null.
Routes ProcessRoutes(Sandbox& sandbox, ProcessTable& table, Kernel* kernel);

}  // namespace berth::guest
