// runsc is driven by its command line, as root, so each step is the helper's alone.
#include "engine/engine.h"

namespace berth::engine {
namespace {

class Gvisor : public Engine {
 public:
  slot::EngineKind kind() const override { return slot::EngineKind::kGvisor; }
  bool first_process_is_slow() const override { return true; }

  Task<Result<>> Boot(Machine& machine, slot::Size size) override {
    return machine.Ask(slot::Verb::kBoot, {}, size);
  }
  Task<Result<>> Stage(Machine&, std::string) override { co_return Ok(); }
  Task<Result<>> Restore(Machine& machine, std::string snapshot) override {
    return machine.Ask(slot::Verb::kRestore, std::move(snapshot));
  }
  Task<Result<>> Snapshot(Machine& machine, std::string snapshot) override {
    return machine.Ask(slot::Verb::kSnapshot, std::move(snapshot));
  }
};

}  // namespace

std::unique_ptr<Engine> MakeGvisor() { return std::make_unique<Gvisor>(); }

}  // namespace berth::engine
