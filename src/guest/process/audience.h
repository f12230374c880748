#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/async.h"
#include "guest/feed.h"

namespace berth::guest {

// The readers of one process's stream, and the pace that they set.
//
// The fastest reader leads, and the others may lag behind it by kMaxLagBytes. At that limit the
// process waits for them, but one that then takes nothing for kPatience is dropped with an error.
// With no reader at all, nothing waits.
class Audience {
 public:
  static constexpr size_t kMaxLagBytes = 8 << 20;
  static constexpr auto kPatience = 3s;

  explicit Audience(const Executor& executor) : progress_(executor) {}
  Audience(const Audience&) = delete;
  ~Audience() { Dismiss(Fail(Code::kUnavailable, "the daemon is stopping")); }

  void Add(std::shared_ptr<Feed> feed);
  bool empty() const { return feeds_.empty(); }
  // Whether any reader is still there.
  bool Listening() const;

  Task<> WaitForRoom();
  void Send(std::string frame);
  // Ends every reader's stream.
  void Dismiss(const Result<>& outcome);

 private:
  std::vector<std::shared_ptr<Feed>> feeds_;
  Signal progress_;
};

}  // namespace berth::guest
