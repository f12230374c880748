#include "helper/slots.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include <ranges>

#include "helper/artifacts.h"
#include "helper/engine_process.h"
#include "helper/manifest.h"
#include "helper/network.h"
#include "helper/sparse.h"
#include "helper/trap.h"
#include "slot/jail.h"

namespace berth::helper {
namespace {

using slot::Message;
using slot::Verb;

// A snapshot must leave this much free, so that records can still be written.
constexpr uint64_t kSpareDiskBytes = 64 * kMiB;

Result<> CheckSize(slot::Size size) {
  if (!size.Covers(slot::kSmallest) || !slot::kLargest.Covers(size)) {
    return Fail(Code::kInvalidArgument, "invalid size");
  }
  return {};
}

using Traps = std::array<UniqueFd, 2>;

// In the caller's network namespace.
Result<Traps> OpenTraps() {
  UniqueFd tcp = TRY(OpenTcpTrap());
  return Traps{std::move(tcp), TRY(OpenDnsTrap())};
}

Result<Message> Adopt(const Slot& slot, std::optional<Traps> traps = std::nullopt) {
  Message handles;
  auto engine = TRY(FindEngine(slot));
  if (!engine) return Message{slot.cgroup.RanOutOfMemory() ? "oom" : ""};
  const uint64_t watched = engine->watched_memory_mib * kMiB;
  handles.descriptors.push_back(std::move(engine->pidfd));
  handles.descriptors.push_back(TRY(watched > 0
                                        ? slot.cgroup.WatchMemory(watched)
                                        : Own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")));
  handles.descriptors.push_back(TRY(slot.cgroup.OpenMemoryUse()));
  handles.descriptors.push_back(TRY(slot.cgroup.OpenMemoryStat()));
  // A slot of release 0.2 may lack these two, and then reads as nothing.
  for (auto& file : std::array{slot.cgroup.OpenCpuUse(), Open(slot.disk(), O_PATH)}) {
    handles.descriptors.push_back(TRY(file ? std::move(file) : Open("/dev/null", O_RDONLY)));
  }
  TRY(Check(setns(engine->network.get(), CLONE_NEWNET), "enter a slot's network"));
  if (!traps) traps = TRY(OpenTraps());
  handles.descriptors.append_range(*traps | std::views::as_rvalue);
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
  const fs::path kit = TRY(ArtifactNamed(request.kit, slot::kKitPrefix));
  const fs::path image = TRY(ImageNamed(request.image));
  const fs::path snapshot = request.artifact.empty() ? "" : TRY(SnapshotNamed(request.artifact));
  // The slot's uid may pass through, and no other.
  TRY(Check(mkdir(slot.folder.c_str(), 0710), "create {}", slot.folder.native()));
  TRY(Check(chown(slot.folder.c_str(), 0, slot.uid), "chown {}", slot.folder.native()));
  fs::create_directory_symlink(kit, slot.kit());
  fs::create_directory_symlink(image, slot.image());
  TRY(slot.cgroup.Create());
  TRY(EnterNewNetwork());
  TRY(SetTrap());
  Traps traps = TRY(OpenTraps());  // Before a restored guest can dial.
  // If the host itself runs out of memory, a sandbox goes before the server does.
  TRY(WriteFile("/proc/self/oom_score_adj", "500"));
  Launched launched =
      TRY(request.parts.memory ? recipe.PrepareToRestore(slot, request.size, snapshot)
                               : recipe.Prepare(slot, request.size, snapshot));
  TRY(RememberEngine(slot, launched.pid, launched.watch_memory ? request.size.memory_mib : 0));
  Message handles = TRY(Adopt(slot, std::move(traps)));
  if (handles.descriptors.empty()) {
    return Fail(Code::kInternal, "the engine exited: {}", slot::ReadLog(launched.log.get()));
  }
  if (launched.restored) handles.bytes = "restored";
  handles.descriptors.push_back(std::move(launched.log));
  handles.descriptors.push_back(TRY(NewSocket()));
  return handles;
}

// The length of each file here is the space that a slot's snapshot is about to take.
const fs::path kReservations = kHostFolder / "reservations";

fs::path ReservationOf(const Slot& slot) { return kReservations / slot.folder.filename(); }

// Refusing early keeps the disk from filling up under other sandboxes.
Result<> Reserve(const Slot& slot, slot::Parts parts) {
  const uint64_t disk = AllocatedBytes(slot.disk());
  // Firecracker's memory is also in these, and is copied once more to get from one to the other.
  const uint64_t memory = TRY(slot.cgroup.HeldBytes()) +
                          2 * AllocatedBytes(slot.folder / slot::jail::kMemory) +
                          AllocatedBytes(slot.folder / slot::jail::kNewMemory);
  const uint64_t needed = (parts.disk ? disk : 0) + (parts.memory ? disk + memory : 0);
  fs::create_directory(kReservations);
  TRY(Check(ftruncate(TRY(Open(ReservationOf(slot), O_WRONLY | O_CREAT)).get(), needed),
            "reserve space"));
  uint64_t reserved = kSpareDiskBytes;
  for (const auto& entry : fs::directory_iterator(kReservations)) {
    std::error_code released;
    const uint64_t bytes = entry.file_size(released);
    if (!released) reserved += bytes;
  }
  if (fs::space(kArtifactFolder).available >= reserved) return {};
  fs::remove(ReservationOf(slot));
  return Fail(Code::kDiskFull, "the host's disk is full: the snapshot needs about {} MiB",
              (needed + kSpareDiskBytes) / kMiB);
}

Result<> Save(const Slot& slot, Recipe& recipe, const fs::path& snapshot, slot::Parts parts) {
  TRY(Check(mkdir(snapshot.c_str(), 0700), "create {}", snapshot.native()));
  const Result<> saved = Caught([&]() -> Result<> {
    TRY(recipe.Save(slot, snapshot, parts));
    return NoteOrigin(snapshot, fs::read_symlink(slot.kit()), fs::read_symlink(slot.image()));
  });
  fs::remove(ReservationOf(slot));
  if (!saved) RemoveArtifact(snapshot);
  return saved;
}

Result<> Destroy(const Host& host, uint32_t number) {
  TRY(host.SlotOf(number)).cgroup.Kill();  // A worker that holds the slot may wait for its engine.
  const Slot slot = TRY(host.LockSlot(number));
  TRY(slot.cgroup.Destroy());
  fs::remove(ReservationOf(slot));
  fs::remove_all(slot.folder);
  return {};
}

Result<> Drive(const Slot& slot, Recipe& recipe, const slot::Request& request) {
  switch (request.verb) {
    case Verb::kBoot:
      TRY(CheckSize(request.size));
      return recipe.Boot(slot, request.size);
    case Verb::kRestore:
      return recipe.Restore(slot, TRY(SnapshotNamed(request.artifact)));
    case Verb::kFreeze:
      TRY(Reserve(slot, request.parts));
      return recipe.Freeze(slot, request.parts);
    case Verb::kThaw:
      fs::remove(ReservationOf(slot));
      return recipe.Thaw(slot);
    case Verb::kSave:
      return Save(slot, recipe, TRY(SnapshotNamed(request.artifact)), request.parts);
    default:
      return Fail(Code::kInvalidArgument, "invalid request");
  }
}

}  // namespace

Result<Message> ServeSlotRequest(const Host& host, Recipe* recipe, const slot::Request& request) {
  Message reply;
  if (request.verb == Verb::kDestroy) {
    TRY(Destroy(host, request.slot));
    return reply;
  }
  const Slot slot = TRY(host.LockSlot(request.slot));
  if (request.verb == Verb::kAdopt) return Adopt(slot);
  if (request.verb == Verb::kRearm) return Rearm(slot);
  if (recipe == nullptr) return Fail(Code::kInvalidArgument, "the helper has no engine");
  if (request.verb == Verb::kPrepare) return Prepare(slot, *recipe, request);
  if (request.verb == Verb::kControl) {
    reply.descriptors.push_back(TRY(recipe->Control(slot)));
  } else {
    TRY(Drive(slot, *recipe, request));
  }
  return reply;
}

}  // namespace berth::helper
