// Part of a list of sandboxes.
#pragma once

#include <functional>
#include <optional>

#include "records/types.h"

namespace berth::fleet {

// Ids break ties, so that paging neither skips nor repeats sandboxes of the same millisecond.
inline std::pair<Time, std::string_view> PositionOf(const records::SandboxRecord* sandbox) {
  return {sandbox->started_at, sandbox->id};
}

struct Window {
  // Those that are in it, in its order.
  std::vector<const records::SandboxRecord*> Select(
      std::vector<const records::SandboxRecord*> sandboxes) const;

  std::optional<std::pair<Time, std::string>> after;
  size_t limit = 0;
  bool ascending = false;
  std::function<bool(const records::SandboxRecord&)> admits = [](const auto&) { return true; };
};

}  // namespace berth::fleet
