// Builds the server's objects and runs them.
#pragma once

#include "server/settings.h"

namespace berth::server {

// Serves until SIGTERM, SIGINT or SIGPWR. It needs root.
Result<> Serve(const Settings& settings);

}  // namespace berth::server
