#include "records/types.h"

#include <algorithm>
#include <array>

namespace berth::records {
namespace {

constexpr auto kStateNames =
    std::to_array<std::string_view>({"running", "parked", "idle", "paused", "ended"});

}  // namespace

std::string_view NameOf(State state) { return kStateNames.at(static_cast<size_t>(state)); }

std::optional<State> StateNamed(std::string_view name) {
  const auto* found = std::ranges::find(kStateNames, name);
  if (found == kStateNames.end()) return std::nullopt;
  return static_cast<State>(found - kStateNames.begin());
}

}  // namespace berth::records
