#include "guest/files/watcher.h"

#include <array>

#include "guest/directory.h"
#include "guest/files/file_writer.h"

namespace berth::guest {
namespace {

using enum FileEvent::Type;

constexpr auto kTypes = std::to_array<std::pair<uint32_t, FileEvent::Type>>({
    {IN_CREATE | IN_MOVED_TO, kCreate},
    {IN_MODIFY, kWrite},
    {IN_DELETE | IN_DELETE_SELF, kRemove},
    {IN_MOVED_FROM | IN_MOVE_SELF, kRename},
    {IN_ATTRIB, kChmod},
});

constexpr uint32_t kMask = [] {
  uint32_t mask = IN_ONLYDIR;
  for (const auto& [bits, type] : kTypes) mask |= bits;
  return mask;
}();

}  // namespace

Failure Watcher::Overflow() {
  return Fail(Code::kResourceExhausted,
              "changes came faster than they were read, and some were missed; watch again");
}

Result<std::shared_ptr<Watcher>> Watcher::Create(const Executor& executor, std::string root,
                                                 bool recursive) {
  UniqueFd inotify = TRY(Own(inotify_init1(IN_NONBLOCK | IN_CLOEXEC), "create a watcher"));
  auto watcher = std::make_shared<Watcher>(Descriptor(executor, inotify.Release()), std::move(root),
                                           recursive);
  TRY(watcher->Cover("", /*is_new=*/false));
  return watcher;
}

Task<> Watcher::Wait() {
  co_await inotify_.async_wait(Descriptor::wait_read, kAwait);
  Collect();
}

Result<std::vector<FileEvent>> Watcher::Take() {
  Collect();
  if (events_.empty() && !inotify_.is_open()) return Failure(failure_);
  return std::exchange(events_, {});
}

void Watcher::Close(Error reason) {
  failure_ = std::move(reason);
  inotify_.close();
}

Result<> Watcher::Cover(const std::string& name, bool is_new) {
  const std::string path = JoinPath(root_, name);
  const int watch = inotify_add_watch(inotify_.native_handle(), path.c_str(),
                                      name.empty() ? kMask : kMask | IN_DONT_FOLLOW);
  if (watch < 0) {
    if (errno == ENOSPC) return Fail(Code::kResourceExhausted, "too many directories to watch");
    const bool vanished = !name.empty() && (errno == ENOENT || errno == ENOTDIR);
    return vanished ? Ok() : FailErrno("watch {}", path);
  }
  directories_[watch] = name;
  if (!recursive_) return {};
  const auto children = ReadDirectory(path);
  if (!children) return children.error().error_number == ENOENT ? Ok() : Failure(children.error());
  for (const Child& child : *children) {
    const std::string child_name = JoinPath(name, child.name);
    if (is_new && !child.name.starts_with(FileWriter::kStagingPrefix)) {
      TRY(Record(child_name, kCreate));
      if (!child.is_directory) TRY(Record(child_name, kWrite));
    }
    if (child.is_directory) TRY(Cover(child_name, is_new));
  }
  return {};
}

// The watches stay, so that nothing is missed if the directory turns up elsewhere under the root.
void Watcher::Forget(const std::string& name) {
  const std::string below = name + '/';
  std::erase_if(directories_, [&](const auto& directory) {
    return directory.second == name || directory.second.starts_with(below);
  });
}

void Watcher::Collect() {
  alignas(inotify_event) std::array<char, 32 * 1024> buffer;
  while (inotify_.is_open()) {
    const ssize_t size = read(inotify_.native_handle(), buffer.data(), buffer.size());
    if (size <= 0) return;
    for (ssize_t offset = 0; offset < size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(&buffer[offset]);
      offset += sizeof event + event.len;
      if (auto handled = Handle(event); !handled) return Close(std::move(handled.error()));
    }
    // With room to spare, the queue was empty. Reading on could follow a busy writer for ever.
    if (std::cmp_less(size, buffer.size() / 2)) return;
  }
}

Result<> Watcher::Handle(const inotify_event& event) {
  if ((event.mask & IN_Q_OVERFLOW) != 0) return Overflow();
  if ((event.mask & IN_IGNORED) != 0) {
    directories_.erase(event.wd);
    return {};
  }
  const auto directory = directories_.find(event.wd);
  if (directory == directories_.end()) {  // It has moved out from under the root.
    inotify_rm_watch(inotify_.native_handle(), event.wd);
    return {};
  }
  const std::string_view child = event.len > 0 ? event.name : "";
  if (child.empty() && !directory->second.empty()) return {};  // Its parent reports the same.
  if (child.starts_with(FileWriter::kStagingPrefix)) {
    if ((event.mask & IN_MOVED_FROM) != 0) upload_cookie_ = event.cookie;
    return {};
  }
  const std::string name = child.empty() ? "." : JoinPath(directory->second, child);
  if (event.cookie != 0 && event.cookie == upload_cookie_) return Record(name, kWrite);
  for (const auto& [bits, type] : kTypes) {
    if ((event.mask & bits) != 0) TRY(Record(name, type));
  }
  if (!recursive_ || (event.mask & IN_ISDIR) == 0) return {};
  if ((event.mask & IN_MOVED_FROM) != 0) Forget(name);
  if ((event.mask & (IN_CREATE | IN_MOVED_TO)) == 0) return {};
  return Cover(name, /*is_new=*/(event.mask & IN_CREATE) != 0);
}

Result<> Watcher::Record(std::string name, FileEvent::Type type) {
  FileEvent event{std::move(name), type};
  if (!events_.empty() && events_.back() == event) return {};
  if (events_.size() == kMaxEvents) return Overflow();
  events_.push_back(std::move(event));
  return {};
}

}  // namespace berth::guest
