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

Result<int64_t> ParseInteger(const json::object& body, std::string_view field,
                             std::optional<int64_t> fallback, int64_t least, int64_t most) {
  if (fallback && !TRY(Optional<int64_t>(body, field))) return *fallback;
  const int64_t number = TRY(Required<int64_t>(body, field));
  if (number < least || number > most) {
    return Fail(Code::kInvalidArgument, "'{}' must be from {} to {}", field, least, most);
  }
  return number;
}

Result<std::chrono::seconds> ParseSeconds(const json::object& body, std::string_view field,
                                          std::optional<int64_t> fallback, int64_t least) {
  return std::chrono::seconds(TRY(ParseInteger(body, field, fallback, least, kMaxSeconds)));
}

json::value SecondsOrNull(std::chrono::seconds seconds) {
  return seconds == 0s ? json::value() : json::value(seconds.count());
}

json::value TimeOrNull(std::optional<Time> time) {
  return time && time != records::kNever ? json::value(FormatTime(*time)) : json::value();
}

}  // namespace berth::api
