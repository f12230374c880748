#pragma once

#include <memory>
#include <optional>
#include <set>

#include "guest/files/watch_methods.h"
#include "guest/init/memory_guard.h"
#include "guest/process/table.h"
#include "guest/rpc.h"
#include "guest/sandbox.h"

namespace berth::guest {

// Everything that berth-guest answers. It checks no token: the host has done that.
class Service {
 public:
  struct Options {
    fs::path accounts_folder = "/etc";
    // What BecomeInit returned. Without it, nothing about the machine is ever changed.
    Kernel* init = nullptr;
  };

  Service(const Executor& executor, ProcessTable& processes, const Options& options);

  Task<Result<>> Handle(http::Exchange& exchange);

 private:
  Task<Result<>> Initialize(http::Exchange& exchange);
  Task<Result<>> GuardMemory(http::Exchange& exchange);
  Task<Result<>> SetUp(http::Exchange& exchange);
  Task<Result<>> Sync(http::Exchange& exchange);
  Task<Result<>> Trim(http::Exchange& exchange);
  Task<Result<>> ListVariables(http::Exchange& exchange);

  Kernel* const init_;
  Sandbox sandbox_;
  WatchMethods watch_methods_;
  std::optional<MemoryGuard> memory_guard_;
  Routes routes_;
  std::set<http::Connection*> busy_;
};

}  // namespace berth::guest
