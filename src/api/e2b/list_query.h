// Filtering and paging the list of sandboxes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/message.h"
#include "records/records.h"

namespace berth::api::e2b {

struct Page {
  std::vector<const records::SandboxRecord*> sandboxes;
  std::string next_token;  // Empty on the last page.
};

struct ListQuery {
  // Everything but the `template` filter, which needs a lookup.
  static Result<ListQuery> Parse(const http::Target& target);
  Page Select(std::vector<const records::SandboxRecord*> running) const;

  bool wants_running = true;
  StringMap metadata;
  std::optional<std::string> template_id;
  std::optional<Time> started_after;
  bool ascending = false;
  size_t limit = 100;
  std::optional<std::pair<Time, std::string>> after;  // The last of the previous page.
};

}  // namespace berth::api::e2b
