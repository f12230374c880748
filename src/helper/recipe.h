// How an engine is launched in a slot. Each call runs as root, in a worker process of its own.
#pragma once

#include <memory>
#include <vector>

#include "helper/host.h"

namespace berth::helper {

// Given by root when the helper starts, never by the running server.
struct Programs {
  fs::path folder;       // Holds what scripts/build makes.
  fs::path runsc;        // The operator's own copy, or empty.
  fs::path firecracker;  // Likewise, with its jailer beside it.
  bool require_seccomp = true;
};

struct Launched {
  pid_t pid;
  UniqueFd log;
  bool watch_memory = false;  // Whether the guest needs telling when its memory runs short.
  bool restored = false;
};

class Recipe {
 public:
  virtual ~Recipe() = default;

  // Stores the engine's programs as a kit, and returns its name.
  virtual Result<std::string> Install(const Programs& programs) = 0;

  // The caller is in the slot's new network namespace; its folder, links and cgroup exist. Unless
  // `snapshot` is empty, the guest will boot with its disk.
  virtual Result<Launched> Prepare(const Slot& slot, slot::Size size, const fs::path& snapshot) = 0;
  // The same ahead of a Restore from `snapshot`, which it may carry out at once, and then says.
  virtual Result<Launched> PrepareToRestore(const Slot& slot, slot::Size size, const fs::path&) {
    return Prepare(slot, size, {});
  }
  // A connection to the engine's API, for the server.
  virtual Result<UniqueFd> Control(const Slot& slot) = 0;
  virtual Result<> Boot(const Slot& slot, slot::Size size) = 0;
  virtual Result<> Restore(const Slot& slot, const fs::path& snapshot) = 0;
  virtual Result<> Freeze(const Slot& slot, slot::Parts parts) = 0;
  virtual Result<> Thaw(const Slot& slot) = 0;
  // Fills the empty folder `snapshot`. What only one part needs goes in that part's subfolder.
  virtual Result<> Save(const Slot& slot, const fs::path& snapshot, slot::Parts parts) = 0;
};

std::unique_ptr<Recipe> MakeGvisorRecipe();
std::unique_ptr<Recipe> MakeFirecrackerRecipe(bool require_seccomp);

// Each recipe links its engine's API here.
inline fs::path ControlSocket(const Slot& slot) { return slot.folder / "control"; }
Result<UniqueFd> Connect(const fs::path& socket);

// Runs a program to its end, for up to ten minutes, and returns a descriptor of what it, and any
// process that it leaves running, prints. That is cut at a fixed size, since a guest may control
// it.
Result<UniqueFd> RunLogged(std::vector<std::string> arguments,
                           std::vector<std::string> environment = {});

}  // namespace berth::helper
