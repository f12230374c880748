// The first steps of serving, which migrating and pruning take too.
#pragma once

#include "server/data_folder.h"
#include "server/membership.h"

namespace berth::server {

// Settings in the records.
inline constexpr std::string_view kEngineSetting = "engine";
inline constexpr std::string_view kMigratedSetting = "migrated";

// Has the helper claim the data folder's part of the host, drops root, and opens the records: the
// shared ones if given, or else the folder's own.
Task<Result<records::Records>> Settle(const DataFolder& folder, engine::HelperClient& helper,
                                      const SharedRecords* shared = nullptr);

// Runs a task that uses the helper, and then lets the helper tidy up.
Result<> RunWith(engine::HelperClient& helper, Task<Result<>> task);

}  // namespace berth::server
