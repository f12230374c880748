// Runs every check that a server makes as it starts, by starting one.
#pragma once

#include "server/settings.h"

namespace berth::cli {

// The server gets a data folder and a port of its own, boots one guest, and leaves nothing behind.
// Gives its choice of engine, as "gvisor, because ...", or else its complaint. It forks, so the
// caller must have no other thread.
Result<std::string> TryServer(server::Settings settings);

}  // namespace berth::cli
