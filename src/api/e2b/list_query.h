// Filtering and ordering the list of sandboxes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/paging.h"

namespace berth::api::e2b {

// Ids break ties, so that paging neither skips nor repeats sandboxes of the same millisecond.
inline std::pair<Time, std::string_view> PositionOf(const records::SandboxRecord* sandbox) {
  return {sandbox->started_at, sandbox->id};
}

struct ListQuery {
  // Everything but the `template` filter, which needs a lookup.
  static Result<ListQuery> Parse(const http::Target& target);
  // Those from the start of the page on.
  std::vector<const records::SandboxRecord*> Select(
      std::vector<const records::SandboxRecord*> live) const;

  bool wants_running = true;
  bool wants_paused = true;
  StringMap metadata;
  std::optional<std::string> template_id;
  std::optional<Time> started_after;
  bool ascending = false;
  Paging paging;
};

}  // namespace berth::api::e2b
