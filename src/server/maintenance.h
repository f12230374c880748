// Work on the data folder of a server that has stopped. It needs root.
#pragma once

#include "server/settings.h"

namespace berth::server {

// Moves a single machine's records and files to a cluster's stores.
Result<> Migrate(const Settings& settings);

// Ends its sandboxes and removes what they left on the host.
Result<> Prune(const fs::path& data_folder);

}  // namespace berth::server
