// Finding what a call names.
#pragma once

#include "api/router.h"
#include "fleet/fleet.h"

namespace berth::api {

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

}  // namespace berth::api
