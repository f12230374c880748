// runsc is driven as root, so each step is the helper's alone.
#include "engine/engine.h"

namespace berth::engine {
namespace {

using slot::Verb;

class Gvisor : public Engine {
 public:
  slot::EngineKind kind() const override { return slot::EngineKind::kGvisor; }
  bool first_process_is_slow() const override { return true; }
  bool resizes() const override { return true; }

  Task<Result<>> Boot(Machine& machine, slot::Size size) override {
    return machine.Do({.verb = Verb::kBoot, .size = size});
  }
  Task<Result<>> Stage(Machine&, std::string) override { co_return Ok(); }
  Task<Result<>> Restore(Machine& machine, std::string snapshot) override {
    if (machine.restored) co_return Ok();
    co_return co_await machine.Do({.verb = Verb::kRestore, .artifact = slot::Name(snapshot)});
  }
  Task<Result<>> Freeze(Machine& machine, slot::Parts parts) override {
    return machine.Do({.verb = Verb::kFreeze, .parts = parts});
  }
  Task<Result<>> Save(Machine& machine, std::string snapshot, slot::Parts parts) override {
    CO_TRY(co_await Freeze(machine, parts));
    co_return co_await machine.Do(
        {.verb = Verb::kSave, .artifact = slot::Name(snapshot), .parts = parts});
  }
  Task<Result<>> Thaw(Machine& machine) override { return machine.Do({Verb::kThaw}); }
};

}  // namespace

std::unique_ptr<Engine> MakeGvisor() { return std::make_unique<Gvisor>(); }

}  // namespace berth::engine
