#include "fleet/launcher.h"

namespace berth::fleet {

using sandbox::Guest;

Task<Result<>> Launcher::Use(std::unique_ptr<engine::Engine> engine) {
  engine_ = std::move(engine);
  CO_TRY(co_await slots_.Install(engine_->kind()));
  Guest guest(CO_TRY(co_await slots_.Prepare(source_.id, source_.size)));
  CO_TRY(co_await engine_->Boot(guest.machine(), source_.size));
  CO_TRY(co_await guest.WaitUntilReady(start_limit_));
  CO_TRY(co_await guest.Init(source_, {}));
  CO_TRY(co_await guest.Warm(source_.warm_up, start_limit_));
  guest.client().Close();
  CO_TRY(co_await engine_->Snapshot(guest.machine(), source_.id));
  // A host that boots guests may still be unable to restore one.
  const auto clone = CO_TRY(co_await Launch(nullptr));
  co_return co_await clone->Init(source_, {});
}

Task<Result<std::unique_ptr<engine::Machine>>> Launcher::Prepare() {
  auto machine = CO_TRY(co_await slots_.Prepare(source_.id, source_.size));
  CO_TRY(co_await engine_->Stage(*machine, source_.id));
  co_return machine;
}

Task<Result<std::unique_ptr<Guest>>> Launcher::Launch(std::unique_ptr<engine::Machine> machine) {
  if (!machine) machine = CO_TRY(co_await Prepare());
  auto guest = std::make_unique<Guest>(std::move(machine));
  CO_TRY(co_await engine_->Restore(guest->machine(), source_.id));
  CO_TRY(co_await guest->WaitUntilReady(start_limit_));
  co_return guest;
}

Task<Result<>> Launcher::Warm(Guest& guest) {
  CO_TRY(co_await guest.Init(source_, {}));
  if (engine_->first_process_is_slow()) CO_TRY(co_await guest.Warm("true"));
  co_return Ok();
}

}  // namespace berth::fleet
