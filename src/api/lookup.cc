#include "api/lookup.h"

namespace berth::api {

std::shared_ptr<sandbox::Sandbox> OwnSandbox(fleet::Fleet& fleet, const Call& call,
                                             std::string_view id) {
  auto sandbox = fleet.Find(id);
  return sandbox && sandbox->record().tenant == call.tenant ? sandbox : nullptr;
}

Result<std::shared_ptr<sandbox::Sandbox>> FindSandbox(fleet::Fleet& fleet, const Call& call) {
  if (auto sandbox = OwnSandbox(fleet, call, call.id)) return sandbox;
  const records::SandboxRecord ended = TRY(FindRecord(fleet, call));
  return Fail(Code::kNotFound, "sandbox '{}' was not found: it ended at {} ({})", call.id,
              FormatTime(ended.end_at), ended.end_reason);
}

Result<records::SandboxRecord> FindRecord(fleet::Fleet& fleet, const Call& call) {
  if (const auto sandbox = OwnSandbox(fleet, call, call.id)) return sandbox->record();
  auto ended = TRY(fleet.host().records.FindSandbox(call.id));
  if (ended && ended->tenant == call.tenant) return std::move(*ended);
  return Fail(Code::kNotFound, "sandbox '{}' was not found", call.id);
}

Result<records::SnapshotRecord> FindSnapshot(fleet::Fleet& fleet, std::string_view tenant,
                                             std::string_view reference) {
  const auto parts = templates::Reference::Split(reference);
  auto found = TRY(fleet.host().records.FindSnapshot(tenant, parts.WithTag()));
  if (!found && parts.tag_or_default() == templates::kDefaultTag) {
    found = TRY(fleet.host().records.FindSnapshot(tenant, parts.name));
  }
  if (!found) return Fail(Code::kNotFound, "snapshot '{}' does not exist", reference);
  return std::move(*found);
}

std::string SnapshotId(const records::SnapshotRecord& snapshot) {
  return snapshot.name.empty() ? snapshot.tagged_id()
                               : std::string(templates::kTeam) + snapshot.name;
}

}  // namespace berth::api
