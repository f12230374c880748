// Filtering and ordering the list of sandboxes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/paging.h"
#include "fleet/window.h"

namespace berth::api::e2b {

struct ListQuery {
  // Everything but the `template` filter, which needs a lookup.
  static Result<ListQuery> Parse(const http::Target& target);
  // The page, and one more if there is a next. It refers to this object.
  fleet::Window Window() const;

  bool wants_running = true;
  bool wants_paused = true;
  StringMap metadata;
  std::optional<std::string> template_id;
  std::optional<Time> started_after;
  bool ascending = false;
  Paging paging;
};

}  // namespace berth::api::e2b
