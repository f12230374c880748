#include "api/e2b/routes.h"
#include "api/paging.h"

namespace berth::api::e2b {
namespace {

using fleet::Fleet;
using http::Response;
using records::SnapshotRecord;

constexpr size_t kMaxNameBytes = 128;

json::object View(const SnapshotRecord& snapshot) {
  const std::string id = SnapshotId(snapshot);
  return {{"snapshotID", id}, {"names", snapshot.name.empty() ? json::array() : json::array{id}}};
}

Result<std::string> ParseName(const Fleet& fleet, const json::object& body) {
  std::string given = TRY(OptionalOr<std::string>(body, "name"));
  if (given.empty()) return given;
  std::string full = WithTag(given);
  const auto [name, tag] = Cut(full, ':');
  constexpr std::string_view kTagLetters = ".abcdefghijklmnopqrstuvwxyz0123456789_-";
  if (name.empty() || tag.empty() || given.size() > kMaxNameBytes ||
      name.find_first_not_of(kTagLetters.substr(1)) != name.npos ||
      tag.find_first_not_of(kTagLetters) != tag.npos) {
    return Fail(Code::kInvalidArgument,
                "'name' must be up to {} lower-case letters, digits, '_' and '-', with an optional "
                "':tag' that may also hold '.'",
                kMaxNameBytes);
  }
  if (FindTemplate(fleet, name)) {
    return Fail(Code::kInvalidArgument, "'{}' is the name of a built-in template", name);
  }
  return full;
}

Task<Result<Response>> Create(Fleet& fleet, Call& call) {
  std::string name = CO_TRY(ParseName(fleet, call.body));
  const bool memory = CO_TRY(OptionalOr<bool>(call.body, "memory", true));
  const auto sandbox = CO_TRY(FindSandbox(fleet, call.id));
  co_return http::JsonResponse(201, View(CO_TRY(co_await sandbox->TakeSnapshot(name, memory))));
}

Result<Response> List(Fleet& fleet, Call& call) {
  const http::Target& target = call.exchange.target;
  const Paging paging = TRY(Paging::Parse(target));
  return paging.Reply(
      TRY(fleet.host().records.ListSnapshots(target.Query("sandboxID").value_or(""),
                                             WithoutTeam(target.Query("name").value_or("")),
                                             paging.Query())),
      [](const SnapshotRecord& snapshot) { return Position(snapshot.created_at, snapshot.id); },
      View);
}

Task<Result<Response>> Delete(Fleet& fleet, Call& call) {
  if (FindTemplate(fleet, call.id)) {
    co_return Fail(Code::kInvalidArgument, "a built-in template cannot be deleted");
  }
  const SnapshotRecord snapshot = CO_TRY(FindSnapshot(fleet, call.id));
  for (const records::SandboxRecord* sandbox : fleet.Live()) {
    if (sandbox->template_id != snapshot.id) continue;
    co_return Fail(Code::kInvalidArgument,
                   "sandbox '{}' was made from this snapshot; kill it first", sandbox->id);
  }
  CO_TRY(fleet.host().catalog.Delete(snapshot));
  CO_TRY(co_await fleet.host().records.Sync());
  co_return Response{204};
}

}  // namespace

void AddSnapshotRoutes(Router& router, Fleet& fleet) {
  router.Add("POST /sandboxes/{id}/snapshots", std::bind_front(Create, std::ref(fleet)));
  router.Add("GET /snapshots", std::bind_front(List, std::ref(fleet)));
  router.Add("DELETE /templates/{id}", std::bind_front(Delete, std::ref(fleet)));
}

}  // namespace berth::api::e2b
