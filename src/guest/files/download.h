#pragma once

#include "guest/sandbox.h"
#include "http/server.h"

namespace berth::guest {

// GET /files.
Task<Result<>> Download(Sandbox& sandbox, http::Exchange& exchange);

}  // namespace berth::guest
