// Moving a sandbox between memory and disk.
#include "base/log.h"
#include "launch/services.h"
#include "sandbox/sandbox.h"

namespace berth::sandbox {

using records::SandboxRecord;
using records::SnapshotRecord;

// A request that has just arrived may finish, and a command that has just begun get past its shell,
// before a pause cuts them off.
constexpr auto kGrace = 50ms;

// Leaves the guest frozen, perhaps even if it fails.
Task<Result<Snapshot>> Sandbox::Save(slot::Parts parts, bool require_healthy_guest) {
  if (record_.shape.kit.empty()) {
    co_return Fail(Code::kInvalidArgument,
                   "this sandbox was started by Berth 0.2, and cannot be saved; start a new one");
  }
  CO_TRY(host_.records.Ping());
  if (fenced_) CO_TRY(CheckVisitable());
  const auto guest = guest_;
  Result<> healthy = co_await AskGuest();
  if (healthy && parts.disk) {
    // With its memory saved too, nothing is lost if it takes too long.
    const auto limit = host_.launcher.start_limit();
    healthy = co_await guest->Tell(wire::kSyncPath, parts.memory ? limit / 6 : limit * 4);
  }
  CO_TRY(CheckAlive());
  if (!healthy && (require_healthy_guest || !parts.memory)) {
    co_return Fail(Code::kUnavailable, "the sandbox does not answer, so it was left running");
  }
  Measure();
  Snapshot snapshot = host_.store.Draft(record_.shape, parts.memory);
  snapshot.saved.resident_bytes = parts.memory ? meter_.resident_bytes() : 0;
  const Result<> saved =
      co_await host_.launcher.engine().Save(guest->machine(), snapshot.saved.artifact, parts);
  CO_TRY(CheckAlive());
  CO_TRY(saved);
  // Berth's own work is neither the sandbox's usage nor its activity.
  record_.usage.slot_cpu = guest->machine().CpuTime();
  co_return snapshot;
}

Task<> Sandbox::Thaw() {
  const auto guest = guest_;
  if (state() != State::kRunning || record_.shape.kit.empty() || fenced_) co_return;
  const Result<> thawed = co_await host_.launcher.engine().Thaw(guest->machine());
  if (!thawed && CheckAlive()) LogError("sandbox {}: {}", record_.id, thawed.error().message);
}

// Leaves it as it was. What is already on disk is sealed, and has been verified.
Task<Result<Snapshot>> Sandbox::Capture(slot::Parts parts) {
  CO_TRY(CheckAlive());
  if (state() == State::kRunning) {
    auto snapshot = co_await Save(parts, /*require_healthy_guest=*/false);
    co_await Thaw();
    co_return snapshot;
  }
  Snapshot snapshot = OwnSnapshot();
  snapshot.saved.has_memory &= parts.memory;
  CO_TRY(co_await host_.store.Verify(snapshot));
  co_return snapshot;
}

Task<Result<Snapshot>> Sandbox::Copy() {
  const auto turn = co_await turns_.Take();
  co_return co_await Capture({.memory = true});
}

Task<Result<Snapshot>> Sandbox::Preserve() {
  const auto turn = co_await turns_.Take();
  Snapshot snapshot = CO_TRY(co_await Capture({.memory = true, .disk = true}));
  CO_TRY(co_await host_.store.Seal(snapshot));
  CO_TRY(CheckAlive());
  co_return snapshot;
}

Task<Result<SnapshotRecord>> Sandbox::TakeSnapshot(std::string name, bool memory) {
  auto turn = co_await turns_.Take();
  CO_TRY(host_.quotas.CheckStorage(record_.tenant));
  Snapshot snapshot = CO_TRY(co_await Capture({.memory = memory, .disk = true}));
  if (name.empty()) turn.reset();  // Or a later snapshot could take the name first, and lose it.
  co_return co_await Publish(std::move(snapshot), std::move(name), /*rolling=*/false);
}

Task<Result<SnapshotRecord>> Sandbox::Publish(Snapshot snapshot, std::string name, bool rolling) {
  CO_TRY(co_await host_.store.Seal(snapshot));
  CO_TRY(CheckAlive());
  SnapshotRecord added = CO_TRY(co_await host_.catalog.Add(record_, snapshot, name, rolling));
  journal_.Add("snapshot",
               {{"snapshotID", added.tagged_id()}, {"name", name}, {"rolling", rolling}});
  co_return added;
}

Task<Result<>> Sandbox::Pause(PauseOptions options) {
  const auto turn = co_await turns_.Take();
  if (in_use()) co_await Sleep(entered_at_ + kGrace - Clock::now());
  co_return co_await Suspend(Change::kPause, options);
}

Task<Result<>> Sandbox::Park() {
  const auto turn = co_await turns_.Take();
  interrupted_ = in_use() || has_connections() || meter_.working();
  co_return co_await Suspend(Change::kPark, {.cause = "memory pressure"});
}

Task<Result<>> Sandbox::Unpark(std::string_view cause) {
  const auto turn = co_await turns_.Take();
  interrupted_ = false;  // If this fails, the next request tries again.
  if (state() != State::kParked) co_return Ok();
  co_return co_await Resume(record_, /*memory=*/true, cause);
}

Task<> Sandbox::Retire(bool pause) {
  last_turn_ = co_await turns_.Take();
  if (pause && Next(state(), Change::kPause)) {
    const Result<> paused = co_await Suspend(Change::kPause, {.cause = "host shutdown"});
    if (!paused) LogError("cannot pause sandbox {}: {}", record_.id, paused.error().message);
  }
  if (frozen()) LetGo();
  Measure();
}

Task<Result<>> Sandbox::Suspend(Change change, PauseOptions options) {
  CO_TRY(Next(state(), change));
  const auto record_as = [&](Snapshot snapshot) -> Task<Result<>> {
    CO_TRY(co_await host_.store.Seal(snapshot));
    SandboxRecord next = record_;
    next.slot = 0;
    next.saved = snapshot.saved;
    next.saved.has_memory &= options.memory;
    if (change == Change::kPause) next.end_at = next.retained_from = Now();
    co_return co_await Apply(change, next,
                             {{"cause", options.cause}, {"memory", next.saved.has_memory}});
  };
  if (state() == State::kRunning) {
    // No write may be acknowledged once the guest has synced its disk.
    if (!options.memory) guest_->Disconnect();
    auto snapshot =
        co_await Save({.memory = options.memory, .disk = true}, options.require_healthy_guest);
    const Result<> suspended = snapshot ? co_await record_as(*snapshot) : Failure(snapshot.error());
    if (!suspended) {
      co_await Thaw();
      co_return suspended;
    }
    guest_->Disconnect();
    gateway_.reset();
    moments_.let_go = Now() + host_.linger;
  } else {
    CO_TRY(co_await record_as(OwnSnapshot()));
  }
  if (claim_) claim_->SetDiskBytes(0);  // Its record now counts that.
  if (change != Change::kPark) GiveUpSeat();
  if (change == Change::kPark || !options.memory || host_.linger == 0s) LetGo();
  co_return Ok();
}

Task<Result<bool>> Sandbox::Connect(ResumeOptions options) {
  const auto turn = co_await turns_.Take();
  CO_TRY(CheckAlive());
  SandboxRecord next = record_;
  const Time wanted = FreshEndTime(options.timeout);
  next.end_at = state() == State::kPaused ? wanted : std::max(next.end_at, wanted);
  const bool needs_reboot = state() == State::kParked && !options.memory && failed_resume_ &&
                            failed_resume_->second.code != Code::kResourceExhausted;
  if (PassesForRunning(state()) && !needs_reboot) {
    if (next.end_at != record_.end_at) CO_TRY(host_.records.PutSandbox(next));
    record_.end_at = next.end_at;
    moments_.active = Now();
    co_return false;
  }
  if (options.resize) next.shape.size = CO_TRY(options.resize(next.shape.size));
  CO_TRY(co_await Resume(std::move(next), options.memory, "request"));
  co_return true;
}

Task<Result<>> Sandbox::Resume(SandboxRecord next, bool memory, std::string_view cause) {
  Snapshot snapshot = OwnSnapshot();
  snapshot.saved.has_memory &= memory;
  const bool restores = snapshot.saved.has_memory;
  CO_TRY(host_.CheckResize(snapshot, next.shape.size));
  if (!restores || next.shape != record_.shape) LetGo();
  Result<> resumed = co_await Replace(Change::kResume, std::move(snapshot), std::move(next),
                                      {{"cause", cause}, {"memory", restores}});
  if (!resumed && restores && resumed.error().code == Code::kConflict) {
    resumed.error().message += "; connect with memory:false to boot from its disk instead";
  }
  failed_resume_.reset();
  if (!resumed) failed_resume_.emplace(Clock::now(), resumed.error());
  co_return resumed;
}

Task<Result<>> Sandbox::RollBack(SnapshotRecord target) {
  Snapshot snapshot = host_.catalog.Open(target);
  const auto turn = co_await turns_.Take();
  CO_TRY(CheckAlive());
  SandboxRecord next = Woken();
  next.shape.size = snapshot.shape.size;
  next.runtime = target.runtime;
  co_return co_await Replace(Change::kRollBack, std::move(snapshot), std::move(next),
                             {{"snapshotID", target.tagged_id()}, {"name", target.name}});
}

// A disk that is damaged must still boot, so a failure only goes to the history.
Task<> Sandbox::StartServices() {
  const auto guest = guest_;
  if (!guest || !record_.runtime.has_services()) co_return;
  const Result<> started = co_await launch::StartServices(
      *guest, record_.runtime, {.limit = host_.launcher.start_limit()}, [](std::string_view) {});
  if (!started) journal_.Add("failed", {{"action", "start"}, {"error", started.error().message}});
}

// What it was before is let go only once the record names the new guest.
Task<Result<>> Sandbox::Replace(Change change, Snapshot snapshot, SandboxRecord next,
                                json::object detail) {
  const Snapshot before = OwnSnapshot();
  const Time asked_at = Now();
  const auto yield = host_.pool.Yield();
  const auto thaws = [&] {
    return change == Change::kResume && frozen() && !guest_->machine().exited();
  };
  const int64_t bytes =
      thaws() ? 0 : std::max(snapshot.saved.resident_bytes, launch::kNewGuestBytes);
  const auto claim = CO_TRY(host_.quotas.ClaimAgain(next, claim_));
  const auto ticket =
      CO_TRY(co_await host_.admission.Admit({bytes, seat_, /*exists=*/true, record_.tenant}));
  CO_TRY(CheckAlive());

  const auto start = [&]() -> Task<Result<std::shared_ptr<Guest>>> {
    if (thaws()) {
      const auto guest = guest_;
      CO_TRY(co_await host_.launcher.engine().Thaw(guest->machine()));
      CO_TRY(co_await host_.Bind(*guest, next));
      co_return guest;
    }
    CO_TRY(co_await host_.store.Verify(snapshot));
    co_return co_await host_.Launch(snapshot, next);
  };
  const auto run = [&]() -> Task<Result<>> {
    const auto guest = CO_TRY(co_await start());
    Measure();
    next.slot = guest->machine().slot();
    next.shape = guest->shape();
    next.saved = {};
    // A new timeout runs from now, however long the start took.
    if (next.end_at != record_.end_at && next.end_at != records::kNever)
      next.end_at += Now() - asked_at;
    next.usage = record_.usage;
    next.usage.slot_cpu = guest->machine().CpuTime();
    CO_TRY(co_await Apply(change, next, detail));
    Attach(guest, ticket.seat, claim);
    co_return Ok();
  };
  const Result<> replaced = co_await run();
  CO_TRY(CheckAlive());
  if (!replaced && change == Change::kResume) LetGo();  // It may have run past its snapshot.
  if (replaced && !snapshot.saved.has_memory) co_await StartServices();
  co_return replaced;
}

}  // namespace berth::sandbox
