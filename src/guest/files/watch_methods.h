#pragma once

#include <map>
#include <memory>
#include <string>

#include "guest/files/watcher.h"
#include "guest/rpc.h"
#include "guest/sandbox.h"

namespace berth::guest {

// The methods of `filesystem.Filesystem` that watch, by stream or by polling.
class WatchMethods {
 public:
  WatchMethods(const Executor& executor, Sandbox& sandbox)
      : executor_(executor), sandbox_(sandbox), tasks_(executor) {}

  Routes routes();

 private:
  struct Watch {
    std::shared_ptr<Watcher> watcher;
    bool include_entry = false;
  };
  using Polled = std::map<std::string, Watch>;

  Task<Result<>> WatchDir(Call& call, std::shared_ptr<Feed> feed);
  Task<Result<json::object>> CreateWatcher(Call& call);
  Task<Result<>> GetWatcherEvents(Call& call, ListReply& reply);
  Task<Result<json::object>> RemoveWatcher(Call& call);

  Result<Watch> Begin(const Call& call);
  Result<Polled::iterator> Find(const Call& call);
  Result<> PushEvents(const Watch& watch, Feed& feed);
  Task<> Stream(const Watch& watch, Feed& feed);
  static json::object Describe(const Watch& watch, const FileEvent& event,
                               const Accounts& accounts);

  Executor executor_;
  Sandbox& sandbox_;
  Polled polled_;
  TaskSet tasks_;
};

}  // namespace berth::guest
