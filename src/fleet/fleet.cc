#include "fleet/fleet.h"

#include "base/log.h"
#include "base/random.h"
#include "fleet/relief.h"

namespace berth::fleet {
namespace {

using launch::Guest;
using records::SandboxRecord;
using records::State;
using sandbox::Sandbox;
using sandbox::Snapshot;

constexpr std::string_view kBootSetting = "boot";
constexpr size_t kPausesAtOnce = 4;

SandboxRecord WithNewIdentity(SandboxRecord record) {
  record.id = RandomId(24);
  record.access_token = RandomId(48);
  if (!record.traffic_token.empty()) record.traffic_token = RandomId(48);
  return record;
}

}  // namespace

Task<Result<>> Fleet::Adopt(std::string boot) {
  // A node of a cluster has a new id after each boot.
  const std::string last_boot =
      host_.node.empty() ? CO_TRY(host_.records.Setting(kBootSetting)) : boot;
  // If an end went unrecorded, a slot appears twice, and belongs to the later sandbox.
  std::map<uint32_t, std::shared_ptr<Sandbox>> by_slot;
  std::set<std::shared_ptr<Sandbox>> lost;
  for (SandboxRecord& record : CO_TRY(host_.records.LiveSandboxes(host_.node))) {
    const auto sandbox = CO_TRY(Add(std::move(record)));
    if (sandbox->state() != State::kRunning) continue;
    by_slot[sandbox->record().slot] = sandbox;
    lost.insert(sandbox);
  }
  const size_t running = lost.size();
  std::set<uint32_t> wanted;
  for (const auto& entry : by_slot) wanted.insert(entry.first);
  engine::Adopted adopted = CO_TRY(co_await slots_.Adopt(wanted));
  for (auto& machine : adopted.machines) {
    const auto sandbox = by_slot.at(machine->slot());
    sandbox->Attach(std::make_shared<Guest>(std::move(machine), sandbox->record().shape),
                    host_.admission.TakeSeat(), host_.quotas.Adopt(sandbox->record()));
    lost.erase(sandbox);
  }
  const bool restarted = !last_boot.empty() && last_boot != boot;
  for (const auto& sandbox : lost) {
    const bool starved = adopted.out_of_memory.contains(sandbox->record().slot);
    const auto reason = restarted ? sandbox::kHostRestart
                        : starved ? sandbox::kOutOfMemory
                                  : sandbox::kEngineFault;
    SandboxRecord next = CO_TRY(host_.catalog.AfterFailure(sandbox->record(), reason));
    if (next.state == State::kEnded || starved) {
      sandbox->End(reason);
    } else {
      CO_TRY(host_.records.PutSandbox(next));
      CO_TRY(Add(std::move(next)))->journal().Add("restored", {{"cause", reason}});
    }
  }
  if (running > 0)
    LogInfo("adopted {} sandboxes; {} had ended", running - lost.size(), lost.size());
  if (host_.node.empty()) CO_TRY(host_.records.SetSetting(kBootSetting, boot));
  co_return co_await host_.records.Sync();
}

Task<Result<>> Fleet::Start() {
  CO_TRY(library_.Register());
  for (const auto& [id, sandbox] : Sandboxes(sandboxes_)) {
    co_await sandbox->Thaw();  // The last server may have died while it saved this one.
    host_.tasks.Spawn(Supervise(sandbox));
  }
  upkeep_.Spawn(MeterAll());
  upkeep_.Spawn(Scrub());
  upkeep_.Spawn(Collect());
  upkeep_.Spawn(RelieveMemory(host_, slots_));
  CO_TRY(co_await host_.pool.Start());
  co_await library_.Preload();
  co_return Ok();
}

Task<> Fleet::Retire(bool pause) {
  upkeep_.Cancel();
  host_.admission.Close();
  Turns pauses(host_.executor, kPausesAtOnce);
  const auto retire = [&](std::shared_ptr<Sandbox> sandbox) -> Task<> {
    const auto turn = co_await pauses.Take();
    co_await sandbox->Retire(pause);
  };
  // More may start meanwhile.
  std::set<std::string> retired;
  for (size_t before = -1; before != retired.size();) {
    before = retired.size();
    TaskSet retiring(host_.executor);
    for (const auto& [id, sandbox] : sandboxes_) {
      if (retired.insert(id).second) retiring.Spawn(retire(sandbox));
    }
    co_await retiring.Join();
  }
}

Task<> Fleet::Stop() {
  upkeep_.Cancel();
  SaveUsage();
  host_.history.Flush();
  co_await library_.Stop();
  co_await host_.pool.Stop();
  host_.launcher.Stop();
  co_await slots_.Drain();
  co_await host_.store.Drain();
  std::ignore = host_.records.Scrub();
}

Task<Result<SandboxRecord>> Fleet::Create(CreateRequest request,
                                          std::function<Task<>()> abandoned) {
  SandboxRecord record = WithNewIdentity(std::move(request.record));
  // First, since opening a template at a new size boots it.
  const auto claim = CO_TRY(host_.quotas.ClaimNew(record));
  const auto left = [] { return Fail(Code::kCanceled, "the client left"); };
  std::optional<Result<Snapshot>> opened;
  if (request.snapshot) {
    opened = host_.catalog.Open(*request.snapshot);
  } else if (request.build) {
    co_await Race(StoreIn(opened, library_.Open(record.tenant, *request.build, record.shape.size)),
                  abandoned());
  }
  const Snapshot snapshot = CO_TRY(opened.value_or(left()));
  const auto yield = host_.pool.Yield();
  if (request.build && record.shape.size == request.build->stage.shape.size) {
    std::optional<Result<SandboxRecord>> created;
    co_await Race(StoreIn(created, FromPool(snapshot, std::move(record), claim)), abandoned());
    co_return created.value_or(left());
  }

  if (request.snapshot) {
    CO_TRY(host_.CheckResize(snapshot, record.shape.size));
    CO_TRY(co_await host_.store.Verify(snapshot));
  }
  std::optional<Result<Permit>> admitted;
  co_await Race(StoreIn(admitted, Admit(record, claim, snapshot.saved.resident_bytes)),
                abandoned());
  Permit permit = CO_TRY(admitted.value_or(left()));
  record = CO_TRY(co_await FromSnapshot(snapshot, std::move(record), std::move(permit), {}));
  // A launch cannot be cancelled, so look afterwards.
  if (!co_await Race(abandoned(), Yield())) co_return record;
  if (const auto sandbox = Find(record.id)) sandbox->End(sandbox::kKilled, "its client left");
  co_return left();
}

Task<Result<std::vector<Result<SandboxRecord>>>> Fleet::Fork(std::shared_ptr<Sandbox> parent,
                                                             size_t count,
                                                             std::chrono::seconds timeout) {
  // Shared, since a stopping server cancels this task before those that fill it.
  const auto forks = std::make_shared<std::vector<Result<SandboxRecord>>>();
  std::vector<std::shared_ptr<sandbox::Claim>> claims;
  for (size_t i = 0; i < count; ++i) {
    auto claim = host_.quotas.ClaimNew(parent->record());
    if (claim) claims.push_back(std::move(*claim));
    if (!claim) forks->push_back(Failure(claim.error()));
  }
  if (claims.empty()) co_return *forks;
  const auto yield = host_.pool.Yield();
  const Snapshot snapshot = CO_TRY(co_await parent->Copy());
  const SandboxRecord& source = parent->record();
  // Once it has ended, its record has lost its variables and its network's limits.
  if (source.state == State::kEnded) co_return Fail(Code::kNotFound, "the sandbox was not found");
  SandboxRecord heir{.template_id = source.template_id,
                     .template_name = source.template_name,
                     .shape = snapshot.shape,
                     .metadata = source.metadata,
                     .envs = source.envs,
                     .network = source.network,
                     .traffic_token = source.traffic_token,
                     .runtime = source.runtime,
                     .policy = source.policy,
                     .tenant = source.tenant};
  heir.policy.timeout = timeout;
  heir.policy.snapshot_interval = 0s;
  const auto fork = [](Fleet* fleet, Snapshot from, SandboxRecord record,
                       std::shared_ptr<sandbox::Claim> claim, std::shared_ptr<Sandbox> of,
                       std::shared_ptr<std::vector<Result<SandboxRecord>>> results) -> Task<> {
    auto permit = co_await fleet->Admit(record, std::move(claim), from.saved.resident_bytes);
    Result<SandboxRecord> made =
        permit ? co_await fleet->FromSnapshot(from, record, *permit, {{"parent", of->record().id}})
               : Failure(permit.error());
    if (made) of->journal().Add("forked", {{"child", made->id}});
    results->push_back(std::move(made));
  };
  TaskSet launches(host_.executor);
  for (auto& claim : claims) {
    launches.Spawn(fork(this, snapshot, WithNewIdentity(heir), std::move(claim), parent, forks));
  }
  co_await launches.Join();
  co_return *forks;
}

Task<Result<Fleet::Permit>> Fleet::Admit(const SandboxRecord& record,
                                         std::shared_ptr<sandbox::Claim> claim,
                                         int64_t resident_bytes) {
  claim = CO_TRY(host_.quotas.ClaimAgain(record, claim));  // A parent may have changed its size.
  auto ticket = CO_TRY(co_await host_.admission.Admit(
      {.bytes = std::max(resident_bytes, launch::kNewGuestBytes), .tenant = record.tenant}));
  co_return Permit{std::move(claim), std::move(ticket)};
}

Task<Result<SandboxRecord>> Fleet::FromPool(Snapshot snapshot, SandboxRecord record,
                                            std::shared_ptr<sandbox::Claim> claim) {
  const Permit permit =
      CO_TRY(co_await Admit(record, std::move(claim), snapshot.saved.resident_bytes));
  const auto guest =
      CO_TRY(co_await host_.pool.Take(record.tenant, std::move(snapshot), permit.ticket.deadline));
  CO_TRY(co_await host_.Bind(*guest, record));
  co_return Register(std::move(record), guest, permit, {});
}

Task<Result<SandboxRecord>> Fleet::FromSnapshot(Snapshot snapshot, SandboxRecord record,
                                                Permit permit, json::object origin) {
  const auto guest = CO_TRY(co_await host_.Launch(snapshot, record));
  record = CO_TRY(Register(std::move(record), guest, permit, std::move(origin)));
  if (!snapshot.saved.has_memory) co_await Find(record.id)->StartServices();
  co_return record;
}

Result<SandboxRecord> Fleet::Register(SandboxRecord record, std::shared_ptr<Guest> guest,
                                      const Permit& permit, json::object origin) {
  record.slot = guest->machine().slot();
  record.shape = guest->shape();
  record.usage.slot_cpu = guest->machine().CpuTime();
  record.owner = host_.node;
  record.started_at = Now();
  record.end_at = record.started_at + record.policy.timeout;
  TRY(host_.records.PutSandbox(record));
  const auto sandbox = TRY(Add(record));
  sandbox->Attach(std::move(guest), permit.ticket.seat, permit.claim);
  origin["template"] = record.template_id;
  sandbox->journal().Add("created", std::move(origin));
  host_.tasks.Spawn(Supervise(sandbox));
  return record;
}

Result<std::shared_ptr<Sandbox>> Fleet::Add(SandboxRecord record) {
  policy::Network network = TRY(host_.vault.OpenNetwork(record.network));
  auto sandbox = std::make_shared<Sandbox>(host_, std::move(record), std::move(network));
  sandboxes_[sandbox->record().id] = sandbox;
  if (sandbox->state() == State::kParked)
    sandbox->Attach(nullptr, host_.admission.TakeSeat(), host_.quotas.Adopt(sandbox->record()));
  return sandbox;
}

Task<> Fleet::Supervise(std::shared_ptr<Sandbox> sandbox) {
  const bool had_variables = !(sandbox->record().envs.empty() && sandbox->record().network.empty());
  co_await sandbox->Supervise();
  // It may have moved away and come back.
  const auto entry = sandboxes_.find(sandbox->record().id);
  if (entry != sandboxes_.end() && entry->second == sandbox) sandboxes_.erase(entry);
  needs_scrub_ |= had_variables;
}

std::shared_ptr<Sandbox> Fleet::Find(std::string_view id) const {
  const auto found = sandboxes_.find(id);
  if (found == sandboxes_.end() || found->second->state() == State::kEnded) return nullptr;
  return found->second;
}

std::vector<const SandboxRecord*> Fleet::Live() const {
  std::vector<const SandboxRecord*> records;
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->state() != State::kEnded) records.push_back(&sandbox->record());
  }
  return records;
}

std::vector<const SandboxRecord*> Fleet::Live(std::string_view tenant) const {
  std::vector<const SandboxRecord*> records = Live();
  std::erase_if(records, [&](const SandboxRecord* record) { return record->tenant != tenant; });
  return records;
}

}  // namespace berth::fleet
