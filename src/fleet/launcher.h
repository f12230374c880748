// Starting guests of one template.
#pragma once

#include <memory>

#include "engine/engine.h"
#include "sandbox/guest.h"

namespace berth::fleet {

class Launcher {
 public:
  // A guest that has not answered after `start_limit` has failed.
  Launcher(engine::Slots& slots, sandbox::Template source, std::chrono::seconds start_limit)
      : slots_(slots), source_(std::move(source)), start_limit_(start_limit) {}

  const sandbox::Template& source() const { return source_; }

  // Boots the template on this engine, warms it and saves the snapshot that Launch clones. If that
  // fails, another engine may be tried.
  Task<Result<>> Use(std::unique_ptr<engine::Engine> engine);
  // The slower part of a launch, which can be done ahead.
  Task<Result<std::unique_ptr<engine::Machine>>> Prepare();
  // Restores into `machine`, or into a new one if that is null, and waits for the guest.
  Task<Result<std::unique_ptr<sandbox::Guest>>> Launch(std::unique_ptr<engine::Machine> machine);
  // Does what would otherwise slow a new guest's create and first command.
  Task<Result<>> Warm(sandbox::Guest& guest);

 private:
  engine::Slots& slots_;
  sandbox::Template source_;
  std::chrono::seconds start_limit_;
  std::unique_ptr<engine::Engine> engine_;
};

}  // namespace berth::fleet
