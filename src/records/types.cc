#include "records/types.h"

#include <algorithm>
#include <array>
#include <boost/json/value_to.hpp>

namespace berth::records {
namespace {

constexpr auto kStateNames =
    std::to_array<std::string_view>({"running", "parked", "idle", "paused", "ended"});

void Fields(auto& runtime, auto visit) {
  visit("user", runtime.user);
  visit("workdir", runtime.workdir);
  visit("interpreter", runtime.interpreter);
  visit("startCommand", runtime.start_command);
  visit("readyCommand", runtime.ready_command);
  visit("startUser", runtime.start_user);
  visit("startWorkdir", runtime.start_workdir);
  visit("maxVcpus", runtime.max_vcpus);
  visit("maxMemoryMib", runtime.max_memory_mib);
}

}  // namespace

json::object ToJson(const Runtime& runtime) {
  json::object object;
  Fields(runtime, [&](const char* name, const auto& value) { object[name] = value; });
  return object;
}

Result<Runtime> ParseRuntime(std::string_view text) {
  const json::object object = TRY(ParseObject(text));
  Runtime runtime;
  Fields(runtime, [&]<class Value>(const char* name, Value& value) {
    if (const json::value* field = object.if_contains(name)) value = json::value_to<Value>(*field);
  });
  return runtime;
}

std::string_view NameOf(State state) { return kStateNames.at(static_cast<size_t>(state)); }

std::optional<State> StateNamed(std::string_view name) {
  const auto* found = std::ranges::find(kStateNames, name);
  if (found == kStateNames.end()) return std::nullopt;
  return static_cast<State>(found - kStateNames.begin());
}

}  // namespace berth::records
