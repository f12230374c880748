#pragma once

#include "guest/init/task_limit.h"
#include "guest/process/table.h"
#include "guest/rpc.h"
#include "guest/sandbox.h"

namespace berth::guest {

// The methods of `process.Process`. `task_limit` may be null.
Routes ProcessRoutes(Sandbox& sandbox, ProcessTable& table, const TaskLimit* task_limit);

}  // namespace berth::guest
