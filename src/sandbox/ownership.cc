// A sandbox's changes of owner in a cluster.
#include "base/log.h"
#include "sandbox/sandbox.h"

namespace berth::sandbox {

Task<Result<>> Sandbox::HandOver(std::string node) {
  const auto turn = co_await turns_.Take();
  if (state() == State::kRunning) CO_TRY(co_await Suspend(Change::kPark, {.cause = "drain"}));
  CO_TRY(CheckAlive());
  Result<> given = host_.records.nodes().Reassign(
      record_.id, [&](records::SandboxRecord& stored, bool) -> Result<> {
        if (stored.owner != record_.owner)
          return Fail(Code::kUnavailable, "the sandbox has moved already; retry");
        stored.owner = node;
        return {};
      });
  if (given) given = co_await host_.records.Sync();
  host_.doubts |= !given;
  CO_TRY(given);
  journal_.Add("moved",
               {{"from", records::NameOfNode(record_.owner)}, {"to", records::NameOfNode(node)}});
  Disown();
  co_return Ok();
}

void Sandbox::Disown() {
  record_.state = State::kEnded;
  last_use_.reset();
  LetGo();
  GiveUpSeat();
  changed_.NotifyAll();
}

void Sandbox::Fence() {
  if (state() != State::kRunning || std::exchange(fenced_, true)) return;
  guest_->Disconnect();
  gateway_.reset();
  host_.tasks.Spawn(FollowFence(shared_from_this()));
}

void Sandbox::Unfence() {
  if (in_doubt_ || !std::exchange(fenced_, false) || state() != State::kRunning) return;
  LogFailure(OpenGateway());
  host_.tasks.Spawn(FollowFence(shared_from_this()));
}

Task<> Sandbox::FollowFence(std::shared_ptr<Sandbox> self) {
  const auto turn = co_await self->turns_.Take();
  const auto guest = self->guest_;
  if (!self->fenced_) co_return co_await self->Thaw();
  if (guest) std::ignore = co_await self->host_.launcher.engine().Freeze(guest->machine(), {});
}

// A database that has crashed may also have forgotten the latest creates.
Result<> Sandbox::Confirm(std::optional<int64_t> epoch) {
  if ((epoch == record_.epoch && !in_doubt_) || (state() == State::kEnded && !last_use_)) return {};
  Result<> written = host_.records.PutSandbox(record_);
  if (!written && !records::IsStale(written.error())) return written;
  in_doubt_ = false;
  if (written) return {};
  LogInfo("sandbox {} is no longer this node's", record_.id);
  Disown();
  return {};
}

}  // namespace berth::sandbox
