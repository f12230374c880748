#pragma once

#include <sys/inotify.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/async.h"
#include "base/fd.h"

namespace berth::guest {

struct FileEvent {
  enum class Type { kCreate, kWrite, kRemove, kRename, kChmod };
  bool operator==(const FileEvent&) const = default;

  std::string name;  // Relative to the watched directory, which is itself ".".
  Type type;
};

// Collects the changes in a directory. Rather than lose one, it fails for good.
class Watcher {
 public:
  static constexpr size_t kMaxEvents = 100'000;
  static Failure Overflow();

  static Result<std::shared_ptr<Watcher>> Create(const Executor& executor, std::string root,
                                                 bool recursive);
  Watcher(Descriptor inotify, std::string root, bool recursive)
      : inotify_(std::move(inotify)), root_(std::move(root)), recursive_(recursive) {}

  // Waits for the kernel to report something, and collects it. Once closed, it does not wait.
  Task<> Wait();
  // Every change up to this moment. A failure comes after the events that went before it.
  Result<std::vector<FileEvent>> Take();
  void Close(Error reason);

  const std::string& root() const { return root_; }
  bool is_open() const { return inotify_.is_open(); }

 private:
  // Watches a directory, named from the root, and if recursive those below it. What appeared in a
  // new one before this has left no event, so those are made up.
  Result<> Cover(const std::string& name, bool is_new);
  void Forget(const std::string& name);
  void Collect();
  Result<> Handle(const inotify_event& event);
  Result<> Record(std::string name, FileEvent::Type type);

  Descriptor inotify_;
  const std::string root_;
  const bool recursive_;
  std::map<int, std::string> directories_;  // By watch descriptor.
  uint32_t upload_cookie_ = 0;              // Of the latest rename of a staging file.
  std::vector<FileEvent> events_;
  Error failure_;  // Set when `inotify_` is closed.
};

}  // namespace berth::guest
