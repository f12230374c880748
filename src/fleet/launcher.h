// Starting guests of one template.
#pragma once

#include <memory>

#include "engine/engine.h"
#include "sandbox/guest.h"

namespace berth::fleet {

class Launcher {
 public:
  Launcher(engine::Slots& slots, engine::Engine& engine, sandbox::Template source)
      : slots_(slots), engine_(engine), source_(std::move(source)) {}

  const sandbox::Template& source() const { return source_; }

  // Boots the template, warms it and saves the snapshot that Launch clones.
  Task<Result<>> MakeSnapshot();
  // The slower part of a launch, which can be done ahead.
  Task<Result<std::unique_ptr<engine::Machine>>> Prepare();
  // Restores into `machine`, or into a new one if that is null, and waits for the guest.
  Task<Result<std::unique_ptr<sandbox::Guest>>> Launch(std::unique_ptr<engine::Machine> machine);

 private:
  engine::Slots& slots_;
  engine::Engine& engine_;
  sandbox::Template source_;
};

}  // namespace berth::fleet
