// How an engine is launched in a slot. Each call runs as root, in a worker process of its own.
#pragma once

#include <memory>
#include <vector>

#include "helper/host.h"

namespace berth::helper {

struct Launched {
  pid_t pid;
  UniqueFd log;
  UniqueFd control;
  bool watch_memory = false;  // Whether the guest needs telling when its memory runs short.
};

class Recipe {
 public:
  virtual ~Recipe() = default;

  // The caller is in the slot's new network namespace; its folder and cgroup exist.
  virtual Result<Launched> Prepare(const Slot& slot, const fs::path& image, slot::Size size) = 0;
  virtual Result<> Boot(const Slot& slot, slot::Size size) = 0;
  virtual Result<> Restore(const Slot& slot, const fs::path& snapshot) = 0;
  // Fills the empty folder `snapshot`.
  virtual Result<> Snapshot(const Slot& slot, const fs::path& snapshot) = 0;
};

// Given by root when the helper starts, never by the running server.
struct Programs {
  fs::path folder;       // Holds what scripts/build makes.
  fs::path runsc;        // The operator's own copy, or empty.
  fs::path firecracker;  // Likewise, with its jailer beside it.
  bool require_seccomp = true;
};

// Each pins the files that it needs.
Result<std::unique_ptr<Recipe>> MakeGvisorRecipe(const Programs& programs);
Result<std::unique_ptr<Recipe>> MakeFirecrackerRecipe(const Programs& programs);

// Runs a program to its end, for up to two minutes, and returns a descriptor of what it, and any
// process that it leaves running, prints. That is cut at a fixed size, since a guest may control
// it.
Result<UniqueFd> RunLogged(std::vector<std::string> arguments);

}  // namespace berth::helper
