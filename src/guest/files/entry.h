#pragma once

#include <string>

#include "base/json.h"
#include "guest/accounts.h"

namespace berth::guest {

// The `EntryInfo` message for a path. A link has its target's type and mode.
Result<json::object> DescribeEntry(const std::string& path, const Accounts& accounts);

}  // namespace berth::guest
