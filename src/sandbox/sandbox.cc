#include "sandbox/sandbox.h"

#include "base/log.h"

namespace berth::sandbox {
namespace {

using records::SandboxRecord;

constexpr long kMaxVisits = 1024;
constexpr auto kRetryTime = 10s;
constexpr auto kQuietTime = 20s;
constexpr auto kLeastTimeAfterWaking = 300s;

std::string_view EventOf(Change change) {
  constexpr auto kEvents =
      std::to_array<std::string_view>({"paused", "paused", "parked", "resumed", "rolled back"});
  return kEvents.at(static_cast<size_t>(change));
}

}  // namespace

Sandbox::Sandbox(Host& host, SandboxRecord record, policy::Network network)
    : host_(host),
      record_(std::move(record)),
      network_(std::make_shared<policy::Network>(std::move(network))),
      journal_(host.history, record_.id,
               std::bind_front(std::cref(host.on_event), std::cref(record_))),
      moments_{.active = Now(), .snapshot = Now()},
      turns_(host.executor),
      changed_(host.executor) {}

void Sandbox::Attach(std::shared_ptr<Guest> guest, launch::Seat seat,
                     std::shared_ptr<Claim> claim) {
  seat_ = std::move(seat);
  claim_ = std::move(claim);
  if (guest != guest_) LetGo();
  if (guest) {
    if (!std::exchange(guest_, guest)) host_.tasks.Spawn(Watch(shared_from_this(), guest));
    meter_.Start(guest->machine());
    claim_->SetDiskBytes(guest->machine().DiskBytes());
    if (const Result<> opened = OpenGateway(); !opened) {
      LogError("sandbox {} has no network: {}", record_.id, opened.error().message);
    }
  }
  moments_ = {.active = Now(), .snapshot = moments_.snapshot};
  host_.present.insert(shared_from_this());
}

Result<> Sandbox::OpenGateway() {
  if (record_.shape.kit.empty()) return {};  // Release 0.2 started it, and promised it no network.
  auto log = [journal = Journal(host_.history, records::EgressLogOf(record_.id), host_.on_egress)](
                 std::string_view kind, json::object detail) mutable {
    journal.Add(kind, std::move(detail));
  };
  gateway_ = TRY(host_.OpenGateway(
      *guest_, {host_.egress, {network_, &network_->egress}, log, record_.tenant}));
  return {};
}

void Sandbox::LetGo() {
  gateway_.reset();
  if (const auto guest = std::exchange(guest_, nullptr)) guest->Destroy();
  moments_.let_go = records::kNever;
  if (!seat_) host_.present.erase(shared_from_this());
}

void Sandbox::GiveUpSeat() {
  seat_.reset();
  claim_.reset();
  if (!guest_) host_.present.erase(shared_from_this());
}

Result<> Sandbox::CheckAlive() const {
  TRY(Next(state(), Change::kEnd));
  return {};
}

Time Sandbox::FreshEndTime(std::chrono::seconds timeout) const {
  return record_.policy.timeout == 0s ? records::kNever : Now() + timeout;
}

SandboxRecord Sandbox::Woken() const {
  SandboxRecord next = record_;
  if (state() == State::kPaused) {
    next.end_at = FreshEndTime(std::max(next.policy.timeout, kLeastTimeAfterWaking));
  }
  return next;
}

int64_t Sandbox::StoredBytes() const {
  return state() == State::kRunning ? guest_->machine().DiskBytes() : record_.saved.stored_bytes;
}

Task<Result<>> Sandbox::Record(SandboxRecord next) {
  const Result<> written = host_.records.PutSandbox(next);
  const Result<> synced = written ? co_await host_.records.Sync() : written;
  CO_TRY(CheckAlive());
  if (!synced) {
    if (written) std::ignore = host_.records.PutSandbox(record_);
    // What its record may now say could let another node start it.
    if (records::IsInDoubt(synced.error())) {
      in_doubt_ = host_.doubts = true;
      Fence();
    }
    co_return synced;
  }
  record_ = std::move(next);
  changed_.NotifyAll();
  co_return Ok();
}

// The record is synced both ways: a power cut must neither lose a pause, nor bring back a state
// that the sandbox has since left behind.
Task<Result<>> Sandbox::Apply(Change change, SandboxRecord next, json::object detail) {
  next.state = CO_TRY(Next(state(), change));
  CO_TRY(co_await Record(std::move(next)));
  journal_.Add(EventOf(change), std::move(detail));
  co_return Ok();
}

Task<Result<>> Sandbox::Edit(std::function<Result<>(SandboxRecord&)> edit) {
  const auto turn = co_await turns_.Take();
  CO_TRY(CheckAlive());
  SandboxRecord next = record_;
  CO_TRY(edit(next));
  if (state() != State::kRunning ||
      next.policy.restore_on_failure != record_.policy.restore_on_failure)
    co_return co_await Record(std::move(next));
  CO_TRY(host_.records.PutSandbox(next));
  record_ = std::move(next);
  changed_.NotifyAll();
  co_return Ok();
}

Task<Result<>> Sandbox::EditNetwork(
    std::function<Result<policy::Network>(const policy::Network&)> edit) {
  const auto turn = co_await turns_.Take();
  CO_TRY(CheckAlive());
  const auto network = std::make_shared<policy::Network>(CO_TRY(edit(*network_)));
  SandboxRecord next = record_;
  next.network = host_.vault.Seal(*network);
  CO_TRY(host_.records.PutSandbox(next));
  record_ = std::move(next);
  network_ = network;
  if (gateway_) gateway_->SetPolicy({network_, &network_->egress});
  co_return co_await host_.records.Sync();
}

Result<> Sandbox::RecordEnd() {
  if (!last_use_) return {};
  TRY(host_.records.PutSandbox(record_));
  // After a fault, rolling snapshots are all that is left of its work.
  const bool ever_rolled = record_.policy.snapshots_to_keep > 0;
  if (ever_rolled && (record_.end_reason == kKilled || record_.end_reason == kTimedOut))
    TRY(host_.catalog.Thin(record_.id, 0));
  last_use_.reset();
  // Only now, since the records might have said that it runs on another node.
  json::object detail = {{"reason", record_.end_reason}};
  if (!end_cause_.empty()) detail["cause"] = end_cause_;
  journal_.Add("ended", std::move(detail));
  return {};
}

void Sandbox::End(std::string_view reason, std::string_view cause) {
  if (!CheckAlive()) return;
  Measure();
  last_use_ = OwnSnapshot().hold;
  record_ = Ended(std::move(record_), reason);
  end_cause_ = cause;
  // Ending must work on a full disk too. Supervise tries again.
  if (const Result<> written = RecordEnd(); !written)
    LogError("sandbox {}: {}", record_.id, written.error().message);
  LetGo();
  GiveUpSeat();
  changed_.NotifyAll();
}

// One sandbox that stalls must not take all of the server's connections.
Result<> Sandbox::CheckVisitable() const {
  if (state() != State::kRunning) return Fail(Code::kNotFound, "the sandbox was not found");
  if (fenced_ || (record_.policy.restore_on_failure && Clock::now() > host_.lease_until))
    return Fail(Code::kUnavailable,
                "the sandbox is frozen until its node reaches the database; retry shortly");
  if (guest_.use_count() <= kMaxVisits) return {};  // Each visit refers to it.
  return Fail(Code::kResourceExhausted, "the sandbox has about {} requests open, which is the most",
              kMaxVisits);
}

Task<Result<Sandbox::Visit>> Sandbox::Peek() {
  if (occupied()) co_await turns_.Take();
  CO_TRY(CheckVisitable());
  co_return Visit{guest_, guest_->client()};
}

Task<Result<Sandbox::Visit>> Sandbox::Enter() {
  const Clock::time_point arrived = Clock::now();
  std::shared_ptr<void> turn;
  if (occupied() || state() != State::kRunning) turn = co_await turns_.Take();
  if (WakesOnTraffic(record_)) {
    // Those that have waited through a failure share it, and do not each try in turn.
    if (failed_resume_ && arrived < failed_resume_->first)
      co_return Failure(failed_resume_->second);
    CO_TRY(co_await Resume(Woken(), /*memory=*/true, "traffic"));
  }
  CO_TRY(CheckVisitable());
  ++visitors_;
  entered_at_ = Clock::now();
  const auto leave = [self = shared_from_this()](void*) {
    --self->visitors_;
    self->moments_.active = Now();
    self->meter_.MarkStale();
    self->trimmed_ = false;
  };
  co_return Visit{guest_, guest_->client(), {this, leave}};
}

Task<> Sandbox::WaitUntilGone(const Guest& guest, Clock::duration limit) {
  const Clock::time_point deadline = Clock::now() + limit;
  while (state() == State::kRunning && guest_.get() == &guest && Clock::now() < deadline) {
    co_await changed_.WaitFor(deadline - Clock::now());
  }
}

Task<> Sandbox::Supervise() {
  std::shared_ptr<void> turn;
  while (CheckAlive()) {
    if (in_use()) moments_.active = Now();
    const auto [due, duty] = NextDuty(record_, moments_);
    if (Now() < due) {
      turn.reset();
      // Times are on the wall clock, which can jump, so look at it again each minute.
      const Clock::duration wait = std::min<std::chrono::milliseconds>(due - Now(), 1min);
      co_await changed_.WaitFor(duty == Duty::kNone ? Clock::duration::max() : wait);
    } else if (!turn) {
      turn = co_await turns_.Take();
    } else if (const auto done = co_await Perform(duty, std::move(turn)); !done && CheckAlive()) {
      LogError("sandbox {}: {}", record_.id, done.error().message);
      const Error error = NoticeFullDisk(done.error());
      const bool for_users = error.code == Code::kDiskFull || error.code == Code::kUnavailable;
      journal_.Add("failed", {{"action", duty == Duty::kSnapshot ? "snapshot" : "pause"},
                              {"error", for_users ? error.message : "see the server's log"}});
      if (duty != Duty::kSnapshot) moments_.retry = Now() + kRetryTime;
    }
  }
  turn.reset();
  while (!RecordEnd()) co_await Sleep(1s);
}

Task<Result<>> Sandbox::Perform(Duty duty, std::shared_ptr<void> turn) {
  const records::Policy policy = record_.policy;
  if (duty == Duty::kTimeOut && policy.pause_on_timeout) {
    co_return co_await Suspend(Change::kPause, {.memory = policy.pause_memory, .cause = "timeout"});
  }
  if (duty == Duty::kTimeOut) End(kTimedOut);
  if (duty == Duty::kExpire) End(kTimedOut, "paused retention");
  if (duty == Duty::kLetGo) LetGo();
  if (duty == Duty::kIdle) {
    Measure();
    if (interrupted()) moments_.active = Now();
    if (Now() < moments_.active + policy.idle_timeout) co_return Ok();
    if (!policy.kill_on_idle) co_return co_await Suspend(Change::kIdle, {.cause = "idle"});
    End(kTimedOut, "idle");
  }
  if (duty == Duty::kSnapshot) {
    moments_.snapshot = Now();
    CO_TRY(host_.quotas.CheckStorage(record_.tenant));
    auto snapshot = co_await Capture({.memory = true, .disk = true});
    moments_.snapshot = Now();
    turn.reset();
    CO_TRY(co_await Publish(CO_TRY(std::move(snapshot)), "", /*rolling=*/true));
    const bool erased = record_.end_reason == kKilled;
    co_return host_.catalog.Thin(record_.id, erased ? 0 : policy.snapshots_to_keep);
  }
  co_return Ok();
}

Task<> Sandbox::Watch(std::shared_ptr<Sandbox> self, std::shared_ptr<Guest> guest) {
  co_await Race(guest->machine().WaitForExit(), guest->ReportMemoryPressure());
  if (self->guest_ != guest) co_return;
  const bool out_of_memory = co_await guest->machine().RanOutOfMemory();
  const auto turn = co_await self->turns_.Take();  // A pause under way may have saved it whole.
  if (self->guest_ != guest) co_return;
  LogError("sandbox {}: the engine exited: {}", self->record_.id, guest->machine().Log());
  if (self->state() == State::kRunning) self->End(out_of_memory ? kOutOfMemory : kEngineFault);
  self->LetGo();
}

void Sandbox::Measure() {
  if (state() != State::kRunning || !guest_) return;
  meter_.Measure(guest_->machine(), record_.shape.size, record_.usage);
  claim_->SetDiskBytes(guest_->machine().DiskBytes());
  if (gateway_) moments_.active = std::max(moments_.active, gateway_->active());
  if (!meter_.working()) return;
  moments_.active = Now();
  trimmed_ = false;
}

void Sandbox::Tick() {
  if (state() != State::kRunning || occupied()) return;
  Measure();
  const bool trim =
      !trimmed_ && !in_use() && meter_.has_large_cache() && Now() > moments_.active + kQuietTime;
  if ((meter_.stale() || trim) && !std::exchange(tending_, true)) {
    trimmed_ |= trim;
    host_.tasks.Spawn(Tend(shared_from_this(), trim));
  } else {
    meter_.AddSample(record_.shape.size);
  }
}

Task<> Sandbox::Tend(std::shared_ptr<Sandbox> self, bool trim) {
  if (const auto guest = self->guest_; guest && trim)
    std::ignore = co_await guest->Tell(wire::kTrimPath);
  std::ignore = co_await self->AskGuest();
  self->meter_.AddSample(self->record_.shape.size);
  self->tending_ = false;
}

Task<> Sandbox::Survey() {
  if (occupied()) co_await turns_.Take();
  if (state() != State::kRunning) co_return;
  Measure();
  std::ignore = co_await AskGuest();
  if (meter_.samples().empty()) meter_.AddSample(record_.shape.size);
}

Task<Result<>> Sandbox::AskGuest() {
  const auto guest = guest_;
  if (state() != State::kRunning) co_return CheckAlive();
  const wire::Report report = CO_TRY(co_await guest->Report(host_.launcher.start_limit() / 6));
  meter_.Note(guest->machine(), report);
  for (const auto& [pid, message] : report.unheard_ends) {
    journal_.Exit(ParseNumber<int64_t>(pid).value_or(0), CO_TRY(ParseObject(message)));
  }
  co_return Ok();
}

}  // namespace berth::sandbox
