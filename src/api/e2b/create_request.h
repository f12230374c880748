// Reading the bodies of create, connect and timeout calls.
#pragma once

#include "base/json.h"
#include "fleet/fleet.h"

namespace berth::api::e2b {

// The `timeout` field. Without a fallback it is required.
Result<std::chrono::seconds> ParseTimeout(const json::object& body, std::optional<int64_t> fallback,
                                          int64_t least);

// Unknown fields are ignored, but an option that Berth knows and cannot honour is refused.
Result<fleet::CreateRequest> ParseCreate(const json::object& body, const sandbox::Template& source,
                                         int64_t default_timeout);

}  // namespace berth::api::e2b
