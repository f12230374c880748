// Sandboxes' events, written in batches so that no request waits for them.
#pragma once

#include "records/records.h"

namespace berth::records {

class History {
 public:
  History(const Executor& executor, Records& records) : records_(records), tasks_(executor) {}

  void Add(std::string_view sandbox_id, std::string_view kind, json::object detail = {});
  // Includes all that were added. Oldest first.
  Result<std::vector<Event>> Of(std::string_view sandbox_id, int64_t after_sequence = 0,
                                size_t limit = kMaxEvents);
  void Flush();

 private:
  Task<> FlushSoon();

  Records& records_;
  std::vector<Event> pending_;
  TaskSet tasks_;
};

}  // namespace berth::records
