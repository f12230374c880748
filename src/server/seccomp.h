#pragma once

#include "base/result.h"

namespace berth::server {

// From here on, every system call that the server has no use for fails with ENOSYS. It can start no
// program or process, make no namespace or mount, and trace nothing.
Result<> RestrictSystemCalls();

}  // namespace berth::server
