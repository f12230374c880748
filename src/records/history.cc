#include "records/history.h"

#include "base/log.h"

namespace berth::records {
namespace {

constexpr auto kBatchTime = 20ms;
constexpr size_t kBatchSize = 1000;

}  // namespace

void History::Add(std::string_view sandbox_id, std::string_view kind, json::object detail) {
  if (pending_.empty()) tasks_.Spawn(FlushSoon());
  pending_.push_back({std::string(sandbox_id), 0, Now(), std::string(kind), std::move(detail)});
  if (pending_.size() == kBatchSize) Flush();
}

Result<std::vector<Event>> History::Of(std::string_view sandbox_id, int64_t after_sequence,
                                       size_t limit) {
  Flush();
  return records_.EventsOf(sandbox_id, after_sequence, limit);
}

void History::Flush() {
  if (pending_.empty()) return;
  if (const auto added = records_.AddEvents(pending_); !added) {
    LogError("{} events are lost: {}", pending_.size(), added.error().message);
  }
  pending_.clear();
}

Task<> History::FlushSoon() {
  co_await Sleep(kBatchTime);
  Flush();
}

}  // namespace berth::records
