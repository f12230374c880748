// create, pause, resume, fork, snapshot, rollback and kill.
#include "cli/groups.h"
#include "cli/sandbox.h"

namespace berth::cli {
namespace {

// Makes `id` whole, and calls the path that has it in place of its braces.
Result<json::value> Act(Api& api, std::string_view doing, std::string& id, std::string method,
                        fmt::format_string<std::string> path, const json::object& body = {}) {
  id = TRY(WholeId(api, id));
  const Progress progress(fmt::format("{} {}", doing, id));
  return api.Call(std::move(method), fmt::format(path, http::QueryEscape(id)), body);
}

Result<int> Create(Api& api, const Arguments& arguments) {
  const Sandbox sandbox = TRY(Sandbox::Create(api, arguments));
  PrintOutcome(arguments, sandbox.details(), sandbox.id());
  return 0;
}

Result<int> Pause(Api& api, const Arguments& arguments) {
  return ForEach(arguments.List("sandbox"), [&](std::string& id) {
    return Act(api, "Pausing", id, "POST", "/sandboxes/{}/pause",
               {{"memory", !arguments.Has("disk-only")}});
  });
}

Result<int> Resume(Api& api, const Arguments& arguments) {
  return ForEach(arguments.List("sandbox"), [&](std::string& id) -> Result<json::value> {
    json::value resumed =
        TRY(Act(api, "Resuming", id, "POST", "/v2/sandboxes/{}/connect",
                {{"timeout", FirstTimeout(arguments)}, {"memory", !arguments.Has("disk-only")}}));
    TRY(LiftTimeoutIfAsked(api, arguments, id));
    if (arguments.Has("timeout") && arguments.Number("timeout") > 0) {  // That only extends it.
      TRY(api.Call("PATCH", PathOf("/berth/v1/sandboxes/", id),
                   {{"timeoutSeconds", arguments.Number("timeout")}}));
    }
    return resumed;
  });
}

Result<int> Kill(Api& api, const Arguments& arguments) {
  return ForEach(arguments.List("sandbox"), [&](std::string& id) {
    return Act(api, "Killing", id, "DELETE", "/sandboxes/{}");
  });
}

Result<int> Fork(Api& api, const Arguments& arguments) {
  std::string id = arguments.Text("sandbox");
  const json::value forks =
      TRY(Act(api, "Forking", id, "POST", "/sandboxes/{}/fork",
              {{"count", arguments.Number("count")}, {"timeout", FirstTimeout(arguments)}}));
  json::array made;
  for (const json::value& fork : forks.as_array()) {
    if (const json::value& sandbox = At(fork, "/sandbox"); !sandbox.is_null()) {
      made.push_back(sandbox);
      TRY(LiftTimeoutIfAsked(api, arguments, Plain(At(sandbox, "/sandboxID"))));
      if (!arguments.Has("json")) Say(Plain(At(sandbox, "/sandboxID")));
    } else {
      Complain(Plain(At(fork, "/error/message")));
    }
  }
  if (arguments.Has("json")) PrintJson(made);
  return made.size() == forks.as_array().size() ? 0 : 1;
}

Result<int> Snapshot(Api& api, const Arguments& arguments) {
  std::string id = arguments.Text("sandbox");
  const json::value snapshot =
      TRY(Act(api, "Saving", id, "POST", "/sandboxes/{}/snapshots",
              {{"name", arguments.Text("name")}, {"memory", !arguments.Has("disk-only")}}));
  PrintOutcome(arguments, snapshot, Plain(At(snapshot, "/snapshotID")));
  return 0;
}

Result<int> RollBack(Api& api, const Arguments& arguments) {
  std::string id = TRY(WholeId(api, arguments.Text("sandbox")));
  std::string snapshot = arguments.Text("snapshot");
  if (!arguments.Has("snapshot")) {
    const auto latest = TRY(api.List(PathOf("/berth/v1/sandboxes/", id) + "/snapshots", 1));
    if (latest.empty())
      return Fail(Code::kNotFound, "it has no snapshot; take one with 'berth snapshot {}'", id);
    snapshot = Plain(At(latest[0], "/snapshotID"));
  }
  const json::value sandbox =
      TRY(Act(api, "Rolling back", id, "POST", "/berth/v1/sandboxes/{}/rollback",
              {{"snapshotID", snapshot}, {"memory", !arguments.Has("disk-only")}}));
  PrintOutcome(arguments, sandbox, id);
  return 0;
}

}  // namespace

Commands LifecycleCommands() {
  const Option sandboxes{"SANDBOX...", kSandbox.help};
  const Option save_disk{"--disk-only", "Keep its files, but not its memory"};
  const Option boot{"--disk-only", "Boot from the files, without the memory"};
  return {
      Remote({"create",
              "Start a sandbox that stays, and print its id",
              CreateOptions("base", {kJson}),
              {"id=$(berth create)", "berth create --template app --timeout 0 --metadata job=42"}},
             Create),
      Remote({"pause",
              "Save sandboxes to disk, with their processes",
              {sandboxes, save_disk, kTenant},
              {"berth pause $id"}},
             Pause),
      Remote({"resume",
              "Wake paused sandboxes, or give running ones more time",
              {sandboxes, TimeoutOption(), boot, kTenant},
              {"berth resume $id", "berth resume --timeout 0 $id"}},
             Resume),
      Remote({"fork",
              "Copy a sandbox with its memory, and print the copies' ids",
              {kSandbox,
               {"-n, --count N", "How many", "1", {}, {{1, 100}}},
               TimeoutOption(),
               kJson,
               kTenant},
              {"berth fork -n 3 $id"}},
             Fork),
      Remote({"snapshot",
              "Save a sandbox's state, to roll back to or to start others from",
              {kSandbox, {"[NAME]", "What to call the snapshot"}, save_disk, kJson, kTenant},
              {"berth snapshot $id good", "berth run --template good -- ls"}},
             Snapshot),
      Remote({"rollback",
              "Replace a sandbox's memory and files with a snapshot's",
              {kSandbox,
               {"[SNAPSHOT]", "An id or a name; by default its latest"},
               boot,
               kJson,
               kTenant},
              {"berth rollback $id good"}},
             RollBack),
      Remote({"kill",
              "End sandboxes",
              {sandboxes, kTenant},
              {"berth kill $id", "berth kill $(berth ls -q)"}},
             Kill)};
}

}  // namespace berth::cli
