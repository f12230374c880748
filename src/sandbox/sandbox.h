// One running sandbox.
#pragma once

#include <memory>

#include "records/records.h"
#include "sandbox/guest.h"

namespace berth::sandbox {

// Why a sandbox ended, as its record keeps it.
inline constexpr std::string_view kKilled = "killed";
inline constexpr std::string_view kTimedOut = "timeout";
inline constexpr std::string_view kEngineFault = "engine fault";
inline constexpr std::string_view kLost = "lost while the server was down";

class Sandbox {
 public:
  Sandbox(const Executor& executor, records::Records& records, records::SandboxRecord record,
          std::unique_ptr<Guest> guest);

  const records::SandboxRecord& record() const { return record_; }
  bool running() const { return record_.end_reason.empty(); }
  http::Client& client() { return guest_->client(); }

  Result<> SetEndTime(Time end_at);
  // Cuts its streams and destroys its machine. The first reason stays.
  void End(std::string_view reason);
  // Returns once the sandbox has ended, which it sees to at its end time or if the engine dies.
  Task<> Supervise();
  // Returns once the sandbox has ended, or after `limit`.
  Task<> WaitForEnd(Clock::duration limit);

 private:
  Task<> Expire();
  Task<> WatchEngine();

  records::Records& records_;
  records::SandboxRecord record_;
  std::unique_ptr<Guest> guest_;
  Signal changed_;
};

}  // namespace berth::sandbox
