// A sandbox in the three forms of E2B's API.
#pragma once

#include "http/message.h"
#include "policy/network.h"
#include "records/types.h"

namespace berth::api::e2b {

// All that a client needs to reach it.
json::object Handle(const records::SandboxRecord& record, std::string_view domain);
json::object Listed(const records::SandboxRecord& record);
json::object Detail(const records::SandboxRecord& record, const policy::Network& network,
                    std::string_view domain);

http::Response Conflict(std::string_view error_code, std::string message);

}  // namespace berth::api::e2b
