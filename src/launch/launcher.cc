#include "launch/launcher.h"

namespace berth::launch {
namespace {

constexpr size_t kMaxOtherSizes = 16;

}  // namespace

Task<Result<>> Launcher::Use(std::unique_ptr<engine::Engine> engine) {
  engine_ = std::move(engine);
  installed_ = store_.Keep(CO_TRY(co_await slots_.Install(engine_->kind())));
  standard_ = CO_TRY(co_await SaveTemplate(source_.size));
  // A host that boots guests may still be unable to restore one.
  const auto clone = CO_TRY(co_await Restore(standard_));
  co_return co_await clone->Init(source_.user, {});
}

void Launcher::Stop() {
  standard_ = {};
  other_sizes_.clear();
}

Task<Result<Snapshot>> Launcher::SaveTemplate(slot::Size size) {
  Snapshot snapshot =
      store_.Draft({installed_.shape.kit, installed_.shape.image, size}, /*has_memory=*/true);
  const auto guest = CO_TRY(co_await BootWith(snapshot.shape, ""));
  CO_TRY(co_await guest->Init(source_.user, {}));
  CO_TRY(co_await guest->Warm(source_.warm_up, start_limit_));
  guest->Disconnect();
  CO_TRY(co_await engine_->Save(guest->machine(), snapshot.saved.artifact, {.memory = true}));
  co_return snapshot;
}

Task<Result<Snapshot>> Launcher::AtSize(slot::Size size) {
  if (size == source_.size) co_return standard_;
  const auto bring_to_front = [&] {
    const auto found =
        std::ranges::find(other_sizes_, size, [](const auto& other) { return other.shape.size; });
    if (found == other_sizes_.end()) return false;
    other_sizes_.splice(other_sizes_.begin(), other_sizes_, found);
    return true;
  };
  if (!bring_to_front()) {
    const auto turn = co_await booting_.Take();
    if (!bring_to_front()) other_sizes_.push_front(CO_TRY(co_await SaveTemplate(size)));
    if (other_sizes_.size() > kMaxOtherSizes) other_sizes_.pop_back();
  }
  co_return other_sizes_.front();
}

Task<Result<std::unique_ptr<engine::Machine>>> Launcher::Prepare() {
  auto machine = CO_TRY(co_await slots_.Prepare(standard_.shape));
  CO_TRY(co_await engine_->Stage(*machine, standard_.saved.artifact));
  co_return machine;
}

Task<Result<std::shared_ptr<Guest>>> Launcher::Restore(Snapshot snapshot,
                                                       std::unique_ptr<engine::Machine> machine) {
  if (!machine) machine = CO_TRY(co_await slots_.Prepare(snapshot.shape));
  auto guest = std::make_shared<Guest>(std::move(machine), snapshot.shape);
  CO_TRY(co_await engine_->Restore(guest->machine(), snapshot.saved.artifact));
  CO_TRY(co_await guest->WaitUntilReady(start_limit_));
  co_return guest;
}

Task<Result<std::shared_ptr<Guest>>> Launcher::Boot(Snapshot snapshot) {
  slot::Shape upgraded = snapshot.shape;
  upgraded.kit = installed_.shape.kit;
  auto guest = co_await BootWith(upgraded, snapshot.saved.artifact);
  if (guest || upgraded == snapshot.shape) co_return guest;
  co_return co_await BootWith(snapshot.shape, snapshot.saved.artifact);
}

Task<Result<std::shared_ptr<Guest>>> Launcher::BootWith(slot::Shape shape, std::string disk) {
  auto guest = std::make_shared<Guest>(CO_TRY(co_await slots_.Prepare(shape, disk)), shape);
  CO_TRY(co_await engine_->Boot(guest->machine(), shape.size));
  CO_TRY(co_await guest->WaitUntilReady(start_limit_));
  CO_TRY(co_await guest->SetUp(source_.setup));
  co_return guest;
}

Task<Result<>> Launcher::Warm(Guest& guest) {
  CO_TRY(co_await guest.Init(source_.user, {}));
  if (engine_->first_process_is_slow()) CO_TRY(co_await guest.Warm("true"));
  co_return Ok();
}

}  // namespace berth::launch
