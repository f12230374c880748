// Reading a history or a log in bounded memory.
#pragma once

#include <deque>
#include <functional>

#include "http/message.h"
#include "records/history.h"

namespace berth::api {

struct EventQuery {
  // Reads `direction`, and the parameter `from_name`, which holds a time in milliseconds.
  static Result<EventQuery> Parse(const http::Target& target, std::string_view from_name);

  int64_t after_sequence = 0;
  size_t limit = 0;
  bool backward = false;
  std::optional<Time> from;  // The earliest to take or, backward, the latest.
  std::function<bool(const records::Event&)> wanted;  // All are, if it is empty.
};

// The oldest of the wanted events or, backward, the newest first. If they are long, there may be
// fewer than the limit although more remain.
Result<std::deque<records::Event>> SelectEvents(records::History& history, std::string_view series,
                                                EventQuery query);

}  // namespace berth::api
