// A machine with berth-guest running in it. The guest is hostile: every call has a deadline, and
// every reply a limit.
#pragma once

#include <memory>

#include "engine/slots.h"
#include "http/client.h"
#include "sandbox/template.h"

namespace berth::sandbox {

inline constexpr auto kCallLimit = 30s;

class Guest {
 public:
  explicit Guest(std::unique_ptr<engine::Machine> machine);
  ~Guest() { client_.Close(); }

  engine::Machine& machine() { return *machine_; }
  http::Client& client() { return client_; }

  // Waits until berth-guest's port accepts, and keeps the connection.
  Task<Result<>> WaitUntilReady(std::chrono::seconds limit);
  // Gives the guest its variables, its default user, the time and fresh entropy.
  Task<Result<>> Init(const Template& source, StringMap envs);
  // Runs a command the way the SDKs do, so that the next one finds its caches warm.
  Task<Result<>> Warm(std::string command, std::chrono::seconds limit = kCallLimit);
  // Tells the guest whenever its memory runs short, so that it can kill the culprits. Never
  // returns.
  Task<> ReportMemoryPressure();

 private:
  Task<Result<>> Connect();
  Task<Result<http::Response>> Call(http::RequestHead head, std::string body,
                                    std::chrono::seconds limit = kCallLimit);

  std::unique_ptr<engine::Machine> machine_;
  http::Client client_;
};

}  // namespace berth::sandbox
