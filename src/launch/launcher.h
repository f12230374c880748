// Starting guests, and saving them.
#pragma once

#include <list>
#include <memory>

#include "artifacts/store.h"
#include "engine/engine.h"
#include "launch/guest.h"
#include "launch/template.h"

namespace berth::launch {

using artifacts::Snapshot;

class Launcher {
 public:
  // A guest that has not answered after `start_limit` has failed.
  Launcher(const Executor& executor, engine::Slots& slots, artifacts::Store& store, Template source,
           std::chrono::seconds start_limit)
      : slots_(slots),
        store_(store),
        source_(std::move(source)),
        start_limit_(start_limit),
        booting_(executor) {}

  const Template& source() const { return source_; }
  engine::Engine& engine() { return *engine_; }
  std::chrono::seconds start_limit() const { return start_limit_; }
  // The template at its own size.
  const Snapshot& standard() const { return standard_; }

  // Boots the template on this engine, warms it and saves the standard snapshot. If that fails,
  // another engine may be tried.
  Task<Result<>> Use(std::unique_ptr<engine::Engine> engine);
  // Lets the template's snapshots go.
  void Stop();
  // The template at a size. The first call for each size boots it.
  Task<Result<Snapshot>> AtSize(slot::Size size);

  // The slower part of restoring the standard snapshot, which can be done ahead. The machine will
  // do for any other of the same shape.
  Task<Result<std::unique_ptr<engine::Machine>>> Prepare();
  // Restores the snapshot's memory, into `machine` unless that is null, and waits for the guest.
  Task<Result<std::shared_ptr<Guest>>> Restore(Snapshot snapshot,
                                               std::unique_ptr<engine::Machine> machine = nullptr);
  // Boots from the snapshot's disk, if it has one, with this build's kit if that can.
  Task<Result<std::shared_ptr<Guest>>> Boot(Snapshot snapshot);
  // Does what would otherwise slow a new guest's create and first command.
  Task<Result<>> Warm(Guest& guest);

 private:
  Task<Result<std::shared_ptr<Guest>>> BootWith(slot::Shape shape, std::string disk);
  Task<Result<Snapshot>> SaveTemplate(slot::Size size);

  engine::Slots& slots_;
  artifacts::Store& store_;
  Template source_;
  std::chrono::seconds start_limit_;
  std::unique_ptr<engine::Engine> engine_;
  Snapshot installed_;  // This build's kit and image.
  Snapshot standard_;
  std::list<Snapshot> other_sizes_;  // The last used first.
  Turns booting_;
};

}  // namespace berth::launch
