// Starting guests, and saving those that others will be cloned from.
#pragma once

#include <memory>

#include "artifacts/store.h"
#include "engine/engine.h"
#include "launch/guest.h"

namespace berth::launch {

using artifacts::Snapshot;

class Launcher {
 public:
  struct Settings {
    slot::Size base_size;
    wire::Setup setup;
    std::chrono::seconds start_limit{};  // A guest that has not answered by then has failed.
    // Runs before `base` is saved. What it reads is then cached in memory that clones share.
    std::string warm_up =
        "python -c 'import json, os, re' && node -e 0 && git --version && ls | cat";
  };

  Launcher(engine::Slots& slots, artifacts::Store& store, Settings settings)
      : slots_(slots), store_(store), settings_(std::move(settings)) {}

  engine::Engine& engine() { return *engine_; }
  std::chrono::seconds start_limit() const { return settings_.start_limit; }
  // This build's kit, with the image of each of slot::kBuiltInTemplates.
  const std::vector<Snapshot>& installed() const { return installed_; }
  const std::string& kit() const { return standard_.shape.kit; }
  // `base` at its own size.
  const Snapshot& standard() const { return standard_; }

  // Boots `base` on this engine, warms it and saves the standard snapshot. If that fails, another
  // engine may be tried.
  Task<Result<>> Use(std::unique_ptr<engine::Engine> engine);
  // Lets the standard snapshot go.
  void Stop() { standard_ = {}; }

  // The slower part of restoring the standard snapshot, which can be done ahead. The machine will
  // do for any other of the same shape.
  Task<Result<std::unique_ptr<engine::Machine>>> Prepare();
  // Restores the snapshot's memory, into `machine` unless that is null, and waits for the guest.
  Task<Result<std::shared_ptr<Guest>>> Restore(Snapshot snapshot,
                                               std::unique_ptr<engine::Machine> machine = nullptr);
  // Boots from the snapshot's disk, if it has one, with this build's kit if that can.
  Task<Result<std::shared_ptr<Guest>>> Boot(Snapshot snapshot);
  // Saves the memory of a guest that is of no further use itself.
  Task<Result<Snapshot>> SaveOriginal(Guest& guest);
  // Does what would otherwise slow a new guest's create and first command.
  Task<Result<>> Warm(Guest& guest);

 private:
  Task<Result<std::shared_ptr<Guest>>> BootWith(slot::Shape shape, std::string disk);

  engine::Slots& slots_;
  artifacts::Store& store_;
  Settings settings_;
  std::unique_ptr<engine::Engine> engine_;
  std::vector<Snapshot> installed_;
  Snapshot standard_;
};

}  // namespace berth::launch
