#include "helper/slots.h"

#include <sys/eventfd.h>
#include <sys/stat.h>

#include "helper/engine_process.h"
#include "helper/network.h"

namespace berth::helper {
namespace {

using slot::Message;
using slot::Verb;

Result<> CheckSize(slot::Size size) {
  if (size.vcpus < 1 || size.vcpus > 32 || size.memory_mib < 128 || size.memory_mib > 256 * 1024 ||
      size.disk_mib < 16 || size.disk_mib > 4096 * 1024) {
    return Fail(Code::kInvalidArgument, "invalid size");
  }
  return {};
}

Result<Message> Adopt(const Slot& slot) {
  Message handles;
  auto engine = TRY(FindEngine(slot));
  if (!engine) return handles;
  const uint64_t watched = engine->watched_memory_mib * kMiB;
  handles.descriptors.push_back(std::move(engine->pidfd));
  handles.descriptors.push_back(TRY(watched > 0
                                        ? slot.cgroup.WatchMemory(watched)
                                        : Own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")));
  return handles;
}

Result<Message> Rearm(const Slot& slot) {
  const auto engine = TRY(FindEngine(slot));
  const bool raised = engine && engine->watched_memory_mib > 0 &&
                      TRY(slot.cgroup.PlaceMemoryAlarm(engine->watched_memory_mib * kMiB));
  return Message{raised ? "raised" : ""};
}

Result<Message> Prepare(const Slot& slot, Recipe& recipe, const slot::Request& request) {
  TRY(CheckSize(request.size));
  const fs::path image = kAssetFolder / "images" / (TRY(request.name.Checked()) + ".erofs");
  // The slot's uid may pass through, and no other.
  TRY(Check(mkdir(slot.folder.c_str(), 0710), "create {}", slot.folder.native()));
  TRY(Check(chown(slot.folder.c_str(), 0, slot.uid), "chown {}", slot.folder.native()));
  TRY(slot.cgroup.Create());
  TRY(EnterNewNetwork());
  // If the host itself runs out of memory, a sandbox goes before the server does.
  TRY(WriteFile("/proc/self/oom_score_adj", "500"));
  Launched launched = TRY(recipe.Prepare(slot, image, request.size));
  TRY(RememberEngine(slot, launched.pid, launched.watch_memory ? request.size.memory_mib : 0));
  Message handles = TRY(Adopt(slot));
  if (handles.descriptors.empty()) {
    return Fail(Code::kInternal, "the engine exited: {}", slot::ReadLog(launched.log.get()));
  }
  handles.descriptors.push_back(std::move(launched.log));
  handles.descriptors.push_back(TRY(NewSocket()));
  if (launched.control) handles.descriptors.push_back(std::move(launched.control));
  return handles;
}

Result<> Snapshot(const Slot& slot, Recipe& recipe, const fs::path& snapshot) {
  const fs::path draft = slot.folder / "snapshot";
  fs::create_directory(draft);
  TRY(recipe.Snapshot(slot, draft));
  fs::remove_all(snapshot);
  fs::rename(draft, snapshot);
  return {};
}

Result<> Destroy(const Slot& slot) {
  TRY(slot.cgroup.Destroy());
  fs::remove_all(slot.folder);
  return {};
}

Result<fs::path> SnapshotFolder(const slot::Request& request) {
  return kHostFolder / "snapshots" / TRY(request.name.Checked());
}

}  // namespace

Result<Message> ServeSlotRequest(const Host& host, Recipe* recipe, const slot::Request& request) {
  const Slot slot = TRY(host.LockSlot(request.slot));
  if (request.verb == Verb::kAdopt) return Adopt(slot);
  if (request.verb == Verb::kRearm) return Rearm(slot);
  if (request.verb == Verb::kDestroy) {
    TRY(Destroy(slot));
    return Message();
  }
  if (recipe == nullptr) return Fail(Code::kInvalidArgument, "the helper has no engine");
  switch (request.verb) {
    case Verb::kPrepare:
      return Prepare(slot, *recipe, request);
    case Verb::kBoot:
      TRY(CheckSize(request.size));
      TRY(recipe->Boot(slot, request.size));
      return Message();
    case Verb::kRestore:
      TRY(recipe->Restore(slot, TRY(SnapshotFolder(request))));
      return Message();
    case Verb::kSnapshot:
      TRY(Snapshot(slot, *recipe, TRY(SnapshotFolder(request))));
      return Message();
    default:
      return Fail(Code::kInvalidArgument, "invalid request");
  }
}

}  // namespace berth::helper
