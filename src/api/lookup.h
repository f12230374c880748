// Finding what a call names, and reading the fields that several calls share.
#pragma once

#include "api/router.h"
#include "fleet/fleet.h"

namespace berth::api {

inline constexpr int64_t kMaxSeconds = std::numeric_limits<int32_t>::max();

// To each of these, what is another tenant's does not exist.

// Null unless it is the caller's and has not ended.
std::shared_ptr<sandbox::Sandbox> OwnSandbox(fleet::Fleet& fleet, const Call& call,
                                             std::string_view id);
// The one that the call's path names, unless it has ended.
Result<std::shared_ptr<sandbox::Sandbox>> FindSandbox(fleet::Fleet& fleet, const Call& call);
// Ended ones too.
Result<records::SandboxRecord> FindRecord(fleet::Fleet& fleet, const Call& call);

// Takes an id or a name, with or without the team and the default tag.
Result<records::SnapshotRecord> FindSnapshot(fleet::Fleet& fleet, std::string_view tenant,
                                             std::string_view reference);
// What users call it by.
std::string SnapshotId(const records::SnapshotRecord& snapshot);

// Without a fallback the field is required. The fallback need not be in range.
Result<int64_t> ParseInteger(const json::object& body, std::string_view field,
                             std::optional<int64_t> fallback, int64_t least, int64_t most);
Result<std::chrono::seconds> ParseSeconds(const json::object& body, std::string_view field,
                                          std::optional<int64_t> fallback, int64_t least);

// Null for a zero duration, which means never.
json::value SecondsOrNull(std::chrono::seconds seconds);
json::value TimeOrNull(std::optional<Time> time);

}  // namespace berth::api
