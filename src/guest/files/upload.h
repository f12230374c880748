#pragma once

#include "guest/sandbox.h"
#include "http/server.h"

namespace berth::guest {

// POST /files.
Task<Result<>> Upload(Sandbox& sandbox, http::Exchange& exchange);

}  // namespace berth::guest
