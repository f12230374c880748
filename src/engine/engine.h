// What runs a guest. Nothing above this folder knows which engine is in use.
#pragma once

#include <memory>
#include <string>

#include "engine/slots.h"

namespace berth::engine {

// Each step acts on a machine that Slots::Prepare made. Making, watching, adopting and stopping a
// machine are the same for all engines, and belong to Slots and Machine.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual slot::EngineKind kind() const = 0;
  // Whether a clone's first process costs several times what later ones do.
  virtual bool first_process_is_slow() const = 0;

  // Starts the guest from its image. It returns before berth-guest answers.
  virtual Task<Result<>> Boot(Machine& machine, slot::Size size) = 0;
  // Does what it can of a restore without starting the guest. Restore must follow it.
  virtual Task<Result<>> Stage(Machine& machine, std::string snapshot) = 0;
  // Starts the guest as a clone of a snapshot of the same image and size.
  virtual Task<Result<>> Restore(Machine& machine, std::string snapshot) = 0;
  // Saves the guest's memory and disk. The guest does not run again.
  virtual Task<Result<>> Snapshot(Machine& machine, std::string snapshot) = 0;
};

std::unique_ptr<Engine> MakeGvisor();
std::unique_ptr<Engine> MakeFirecracker();

}  // namespace berth::engine
