#include "api/events.h"

#include "api/fields.h"

namespace berth::api {
namespace {

constexpr size_t kBatchSize = 100;
constexpr size_t kMaxBytes = 4 << 20;

size_t SizeOf(const records::Event& event) { return Serialize(event.detail).size(); }

}  // namespace

Result<EventQuery> EventQuery::Parse(const http::Target& target, std::string_view from_name) {
  const bool backward = target.Query("direction") == "backward";
  const int64_t from = TRY(QueryNumber(target, from_name, backward ? INT64_MAX : 0, 0, INT64_MAX));
  return EventQuery{.backward = backward, .from = Time(std::chrono::milliseconds(from))};
}

Result<std::deque<records::Event>> SelectEvents(records::History& history, std::string_view series,
                                                EventQuery query) {
  std::deque<records::Event> selected;
  size_t bytes = 0;
  while (true) {
    auto batch = TRY(history.Of(series, query.after_sequence, kBatchSize));
    if (batch.empty()) return selected;
    query.after_sequence = batch.back().sequence;
    for (records::Event& event : batch) {
      if (query.from && (query.backward ? event.at > *query.from : event.at < *query.from))
        continue;
      if (query.wanted && !query.wanted(event)) continue;
      bytes += SizeOf(event);
      selected.insert(query.backward ? selected.begin() : selected.end(), std::move(event));
      while (selected.size() > query.limit || (bytes > kMaxBytes && selected.size() > 1)) {
        bytes -= SizeOf(selected.back());
        selected.pop_back();
        if (!query.backward) return selected;
      }
    }
  }
}

}  // namespace berth::api
