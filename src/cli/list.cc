// ls, snapshots, history and logs.
#include <set>

#include "cli/groups.h"
#include "cli/sandbox.h"

namespace berth::cli {
namespace {

const Words kStates = {"running", "parked", "idle", "paused", "ended"};
constexpr auto kFollowInterval = 500ms;

std::string Status(const json::value& sandbox) {
  const json::value& reason = At(sandbox, "/endReason");
  return Plain(At(sandbox, "/state")) + (reason.is_null() ? "" : " (" + Plain(reason) + ")");
}

std::string Ends(const json::value& sandbox) {
  return At(sandbox, "/state") == "paused" ? "-" : Relative(At(sandbox, "/endAt"));
}

std::string Shortened(const json::value& value) {
  constexpr size_t kMostBytes = 60;
  std::string text = Plain(value);
  if (text.size() <= kMostBytes) return text;
  size_t end = kMostBytes;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return text.substr(0, end) + "...";
}

void SortBy(json::array& rows, std::string_view pointer, auto order) {
  std::ranges::stable_sort(rows, order, [&](const json::value& row) {
    return std::string_view(At(row, pointer).as_string());
  });
}

Result<int> Ls(Api& api, const Arguments& arguments) {
  const json::object metadata = TRY(Pairs(arguments, "metadata"));
  const json::string source(arguments.Text("template"));
  std::set<std::string> seen;  // One may change its state between two calls.
  const auto wanted = [&](const json::value& row) {
    const json::object& labels = At(row, "/metadata").as_object();
    return (source.empty() || At(row, "/template") == source || At(row, "/templateID") == source) &&
           std::ranges::all_of(metadata,
                               [&](const auto& pair) {
                                 return labels.contains(pair.key()) &&
                                        labels.at(pair.key()) == pair.value();
                               }) &&
           seen.insert(Plain(At(row, "/sandboxID"))).second;
  };
  Words states = arguments.List("state");
  if (states.empty()) states = arguments.Has("all") ? Words{"live", "ended"} : Words{"live"};
  // The server's search is looser than `wanted`, and spares it most rows.
  const std::string search = PathOf(
      "&search=", metadata.empty() ? arguments.Text("template") : arguments.Text("metadata"));
  const size_t most_ended = arguments.Number("last");
  bool full = false;
  json::array rows;
  for (const Progress progress("Listing"); const std::string& state : states) {
    const size_t most = state == "ended" ? most_ended : SIZE_MAX;
    json::array found =
        TRY(api.List(fmt::format("/berth/v1/sandboxes?state={}{}", state, search), most, wanted));
    full |= found.size() == most;
    for (json::value& row : found) rows.push_back(std::move(row));
  }
  SortBy(rows, "/startedAt", std::greater());
  PrintList(arguments, rows,
            {{"ID", "/sandboxID"},
             {"TEMPLATE", "/template"},
             {"STATE", "", Status},
             {"CPUS", "/cpuCount"},
             {"MIB", "/memoryMB"},
             {"STARTED", "/startedAt", Relative},
             {"ENDS", "", Ends},
             {"METADATA", "/metadata", Shortened}});
  if (full && !arguments.Has("last"))
    Complain(fmt::format("of the ended, these are the latest {}; --last shows more", most_ended));
  return 0;
}

Result<int> Snapshots(Api& api, const Arguments& arguments) {
  if (!arguments.Has("sandbox")) {
    PrintList(arguments, TRY(api.List("/snapshots")), {{"SNAPSHOT", "/snapshotID"}});
    return 0;
  }
  PrintList(arguments, TRY(api.List(TRY(SandboxPath(api, arguments)) + "/snapshots")),
            {{"SNAPSHOT", "/snapshotID"},
             {"TAKEN", "/createdAt", Relative},
             {"SIZE", "/storedBytes", Size},
             {"MEMORY", "/memory"},
             {"ROLLING", "/rolling"}});
  return 0;
}

// Adds the events after the sequence number, and moves that on.
Result<> ReadEvents(Api& api, const std::string& path, int64_t& after, json::array& events) {
  while (true) {
    const json::array page = TRY(api.List(fmt::format("{}?after={}", path, after)));
    if (page.empty()) return {};
    after = At(page.back(), "/sequence").as_int64();
    events.insert(events.end(), page.begin(), page.end());
  }
}

std::string Details(const json::value& event) {
  Words parts;
  for (const auto& [key, value] : event.as_object()) {
    const std::string text = Plain(value);
    if (key == "sequence" || key == "time" || key == "kind" || value.is_null() || text.empty())
      continue;
    parts.push_back(std::string(key) + "=" + (text.contains(' ') ? Serialize(value) : text));
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

Result<int> History(Api& api, const Arguments& arguments) {
  json::array events;
  int64_t after = 0;
  TRY(ReadEvents(api, TRY(SandboxPath(api, arguments)) + "/history", after, events));
  PrintList(arguments, events, {{"TIME", "/time"}, {"EVENT", "/kind"}, {"DETAILS", "", Details}});
  return 0;
}

Result<int> Logs(Api& api, const Arguments& arguments) {
  const std::string path = TRY(SandboxPath(api, arguments));
  std::map<std::string, int64_t> series = {{"/egress", 0}};
  if (!arguments.Has("egress")) series["/history"] = 0;
  while (true) {
    // Asked first, so that the last events are read after it.
    const bool last =
        !arguments.Has("follow") || At(TRY(api.Call("GET", path)), "/state") == "ended";
    json::array events;
    for (auto& [name, after] : series) TRY(ReadEvents(api, path + name, after, events));
    SortBy(events, "/time", std::less());
    for (const json::value& event : events) {
      PrintOutcome(arguments, event,
                   fmt::format("{} {} {}", Plain(At(event, "/time")), Plain(At(event, "/kind")),
                               Details(event)));
    }
    if (last) return 0;
    TRY(api.Finish(Sleep(kFollowInterval)));
  }
}

}  // namespace

Commands ListCommands() {
  return {Remote({"ls",
                  "List sandboxes, newest first",
                  {{"-a, --all", "Ended ones too"},
                   {"-n, --last N", "How many ended ones", "100", {}, {{1, INT32_MAX}}},
                   {"--state STATE...", "Only those in this state", "", kStates},
                   {"--template NAME", "Only those of this template"},
                   {"--metadata KEY=VALUE...", "Only those with this label"},
                   kQuiet,
                   kJson,
                   kTenant},
                  {"berth ls", "berth ls -a --metadata job=42 --json"}},
                 Ls),
          Remote({"snapshots",
                  "List snapshots, which 'template rm' deletes",
                  {{"[SANDBOX]", "Only this one's, rolling ones too"}, kQuiet, kJson, kTenant},
                  {"berth snapshots $id"}},
                 Snapshots),
          Remote({"history",
                  "Show what was done to a sandbox, also after its end",
                  {kSandbox, kJson, kTenant},
                  {"berth history $id"}},
                 History),
          Remote({"logs",
                  "Print a sandbox's history and outbound connections, a line each",
                  {kSandbox,
                   {"-f, --follow", "Go on until it ends"},
                   {"--egress", "Only its connections"},
                   {"--json", "Print each as a line of JSON"},
                   kTenant},
                  {"berth logs -f $id", "berth logs --egress $id | grep denied"}},
                 Logs)};
}

}  // namespace berth::cli
