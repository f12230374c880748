#include "fleet/fleet.h"

#include "base/defer.h"
#include "base/log.h"
#include "base/random.h"

namespace berth::fleet {
namespace {

using records::SandboxRecord;
using sandbox::Guest;
using sandbox::Sandbox;

// How long an ended sandbox's record, and with it its Idempotency-Key, is kept.
constexpr auto kRecordRetention = 24h;

}  // namespace

Fleet::Fleet(const Executor& executor, records::Records& records, engine::Slots& slots,
             Launcher& launcher, PoolLimits limits)
    : executor_(executor),
      records_(records),
      slots_(slots),
      launcher_(launcher),
      pool_(executor, launcher, limits),
      tasks_(executor) {}

Task<Result<>> Fleet::Start() {
  tasks_.Spawn(ForgetOldRecords());
  co_return co_await pool_.Start();
}

Task<> Fleet::Stop() {
  co_await pool_.Stop();
  co_await slots_.Drain();
}

Task<Result<>> Fleet::Adopt() {
  std::map<uint32_t, SandboxRecord> by_slot;
  std::vector<SandboxRecord> lost;
  for (auto& record : CO_TRY(records_.RunningSandboxes())) {
    // If an end went unrecorded, a slot appears twice, and belongs to the later sandbox.
    if (by_slot.contains(record.slot)) lost.push_back(by_slot[record.slot]);
    by_slot[record.slot] = std::move(record);
  }
  std::set<uint32_t> wanted;
  for (const auto& entry : by_slot) wanted.insert(entry.first);
  for (auto& machine : CO_TRY(co_await slots_.Adopt(wanted))) {
    SandboxRecord record = std::move(by_slot.extract(machine->slot()).mapped());
    pool_.CountAsTaken();
    Add(std::move(record), std::make_unique<Guest>(std::move(machine)));
  }
  for (const auto& entry : by_slot) lost.push_back(entry.second);
  for (const auto& record : lost) CO_TRY(records_.EndSandbox(record.id, sandbox::kLost, Now()));
  if (!wanted.empty())
    LogInfo("adopted {} sandboxes; {} had ended", sandboxes_.size(), lost.size());
  co_return Ok();
}

Task<Result<SandboxRecord>> Fleet::Create(CreateRequest request) {
  const auto yield = pool_.YieldToCreate();
  while (true) {
    std::unique_ptr<Guest> guest = CO_TRY(co_await pool_.Take());
    Defer give_back([&] { pool_.Returned(); });
    if (guest->machine().exited()) continue;  // It died while it waited in the pool.
    SandboxRecord record = CO_TRY(co_await Bind(std::move(guest), request));
    give_back.Disarm();
    co_return record;
  }
}

Task<Result<SandboxRecord>> Fleet::Bind(std::unique_ptr<Guest> guest,
                                        const CreateRequest& request) {
  const std::string id = RandomId(24);
  StringMap envs = request.envs;
  envs.insert({{"E2B_SANDBOX", "true"}, {"E2B_SANDBOX_ID", id}, {"E2B_TEMPLATE_ID", base().id}});
  CO_TRY(co_await guest->Init(base(), std::move(envs)));
  const Time now = Now();
  SandboxRecord record{.id = id,
                       .template_id = base().id,
                       .access_token = RandomId(48),
                       .slot = guest->machine().slot(),
                       .vcpus = base().size.vcpus,
                       .memory_mib = base().size.memory_mib,
                       .disk_mib = base().size.disk_mib,
                       .started_at = now,
                       .end_at = now + request.timeout,
                       .metadata = request.metadata,
                       .idempotency_key = request.idempotency_key,
                       .request_hash = request.request_hash};
  CO_TRY(records_.AddSandbox(record));
  Add(record, std::move(guest));
  co_return record;
}

std::shared_ptr<Sandbox> Fleet::Find(std::string_view id) const {
  const auto found = sandboxes_.find(id);
  return found != sandboxes_.end() && found->second->running() ? found->second : nullptr;
}

std::vector<const SandboxRecord*> Fleet::Running() const {
  std::vector<const SandboxRecord*> records;
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->running()) records.push_back(&sandbox->record());
  }
  return records;
}

void Fleet::Add(SandboxRecord record, std::unique_ptr<Guest> guest) {
  auto sandbox =
      std::make_shared<Sandbox>(executor_, records_, std::move(record), std::move(guest));
  sandboxes_.emplace(sandbox->record().id, sandbox);
  tasks_.Spawn(Supervise(std::move(sandbox)));
}

Task<> Fleet::Supervise(std::shared_ptr<Sandbox> sandbox) {
  co_await sandbox->Supervise();
  sandboxes_.erase(sandbox->record().id);
  pool_.Returned();
}

Task<> Fleet::ForgetOldRecords() {
  while (true) {
    if (const auto done = records_.ForgetEndedBefore(Now() - kRecordRetention); !done) {
      LogError("{}", done.error().message);
    }
    co_await Sleep(10min);
  }
}

}  // namespace berth::fleet
