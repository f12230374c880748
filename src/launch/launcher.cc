#include "launch/launcher.h"

namespace berth::launch {

Task<Result<>> Launcher::Use(std::unique_ptr<engine::Engine> engine) {
  engine_ = std::move(engine);
  co_await store_.Drain();  // An image that is being removed would pass for installed.
  std::vector<Snapshot> installed;
  for (slot::Shape& shape : CO_TRY(co_await slots_.Install(engine_->kind()))) {
    shape.size = settings_.base_size;
    installed.push_back(store_.Keep(std::move(shape)));
  }
  installed_ = std::move(installed);
  const auto original = CO_TRY(co_await BootWith(installed_.front().shape, ""));
  CO_TRY(co_await original->Init({}, {}));
  CO_TRY(co_await original->Check(Command::Login(settings_.warm_up), start_limit()));
  standard_ = CO_TRY(co_await SaveOriginal(*original));
  original->Destroy();
  // A host that boots guests may still be unable to restore one.
  const auto clone = CO_TRY(co_await Restore(standard_));
  co_return co_await clone->Init({}, {});
}

Task<Result<Snapshot>> Launcher::SaveOriginal(Guest& guest) {
  Snapshot snapshot = store_.Draft(guest.shape(), /*has_memory=*/true);
  guest.Disconnect();
  CO_TRY(co_await engine_->Save(guest.machine(), snapshot.saved.artifact, {.memory = true}));
  co_return snapshot;
}

Task<Result<std::unique_ptr<engine::Machine>>> Launcher::Prepare() {
  auto machine = CO_TRY(co_await slots_.Prepare(standard_.shape));
  CO_TRY(co_await engine_->Stage(*machine, standard_.saved.artifact));
  co_return machine;
}

Task<Result<std::shared_ptr<Guest>>> Launcher::Restore(Snapshot snapshot,
                                                       std::unique_ptr<engine::Machine> machine) {
  if (!machine)
    machine =
        CO_TRY(co_await slots_.Prepare(snapshot.shape, snapshot.saved.artifact, {.memory = true}));
  auto guest = std::make_shared<Guest>(std::move(machine), snapshot.shape);
  CO_TRY(co_await engine_->Restore(guest->machine(), snapshot.saved.artifact));
  CO_TRY(co_await guest->WaitUntilReady(start_limit()));
  co_return guest;
}

Task<Result<std::shared_ptr<Guest>>> Launcher::Boot(Snapshot snapshot) {
  slot::Shape upgraded = snapshot.shape;
  upgraded.kit = kit();
  auto guest = co_await BootWith(upgraded, snapshot.saved.artifact);
  if (guest || upgraded == snapshot.shape) co_return guest;
  co_return co_await BootWith(snapshot.shape, snapshot.saved.artifact);
}

Task<Result<std::shared_ptr<Guest>>> Launcher::BootWith(slot::Shape shape, std::string disk) {
  auto guest = std::make_shared<Guest>(CO_TRY(co_await slots_.Prepare(shape, disk)), shape);
  CO_TRY(co_await engine_->Boot(guest->machine(), shape.size));
  CO_TRY(co_await guest->WaitUntilReady(start_limit()));
  CO_TRY(co_await guest->SetUp(settings_.setup));
  co_return guest;
}

Task<Result<>> Launcher::Warm(Guest& guest) {
  CO_TRY(co_await guest.Init({.user = "root"}, {}));
  // Not a login shell, whose scripts are the template's and may do anything.
  if (engine_->first_process_is_slow())
    CO_TRY(co_await guest.Check({{"/bin/bash", "-c", "true"}, "", "/"}));
  co_return Ok();
}

}  // namespace berth::launch
