// The fleet's place among other nodes'.
#include "base/log.h"
#include "fleet/fleet.h"

namespace berth::fleet {

using records::SandboxRecord;

Result<std::vector<const SandboxRecord*>> Fleet::LiveAnywhere(
    std::string_view tenant, const Window& window, std::vector<SandboxRecord>& others) const {
  records::PageQuery page{
      .limit = std::min<size_t>(window.limit, 1 << 20),
      .before = window.after.value_or(std::pair(window.ascending ? Time() : records::kNever, ""))};
  // Each query reads all that are live, so the pages grow quickly.
  for (; !host_.node.empty() && others.size() < window.limit; page.limit *= 16) {
    auto rows = TRY(host_.records.LiveElsewhere(host_.node, tenant, page, window.ascending));
    for (SandboxRecord& record : rows) {
      page.before = {record.started_at, record.id};
      if (!Find(record.id) && window.admits(record)) others.push_back(std::move(record));
    }
    if (rows.size() < page.limit) break;
  }
  std::vector<const SandboxRecord*> live = Live(tenant);
  for (const SandboxRecord& record : others) live.push_back(&record);
  return window.Select(std::move(live));
}

Result<std::pair<records::Totals, int64_t>> Fleet::TotalsOf(std::string_view tenant) const {
  records::Totals totals = TRY(host_.records.tenants().TotalsOf(tenant));
  const auto add = [&](const records::Usage& usage) {
    totals.usage.cpu += usage.cpu;
    totals.usage.resident_mib_ms += usage.resident_mib_ms;
    totals.usage.nominal_vcpu_ms += usage.nominal_vcpu_ms;
    totals.usage.nominal_mib_ms += usage.nominal_mib_ms;
  };
  const auto others = host_.node.empty() ? records::Totals()
                                         : TRY(host_.records.TotalsElsewhere(host_.node, tenant));
  add(others.usage);
  const auto own = Live(tenant);
  for (const SandboxRecord* record : own) add(record->usage);
  return std::pair(totals, others.sandboxes + std::ssize(own));
}

Result<> Fleet::Receive(const std::string& id) {
  auto record = TRY(host_.records.FindSandbox(id));
  if (!record || record->owner != host_.node || record->state == records::State::kEnded) return {};
  if (const auto present = sandboxes_.find(id); present != sandboxes_.end()) {
    if (present->second->record().epoch == record->epoch) return {};
    TRY(present->second->Confirm(std::nullopt));
  }
  const auto sandbox = TRY(Add(std::move(*record)));
  host_.tasks.Spawn(Supervise(sandbox));
  // Its create failed, though the record was written.
  if (sandbox->state() == records::State::kRunning) sandbox->End(sandbox::kEngineFault);
  if (sandbox->state() == records::State::kParked) host_.tasks.Spawn(Wake(sandbox));
  // One that moves at each restart would otherwise never come under a new master key.
  if (!sandbox->record().network.empty()) host_.tasks.Spawn(Reseal(sandbox));
  return {};
}

Task<> Fleet::Wake(std::shared_ptr<sandbox::Sandbox> sandbox) {
  if (const Result<> woken = co_await sandbox->Unpark("moved"); !woken)
    LogError("cannot wake sandbox {}: {}", sandbox->record().id, woken.error().message);
}

Task<> Fleet::Reseal(std::shared_ptr<sandbox::Sandbox> sandbox) {
  std::ignore = co_await sandbox->EditNetwork(
      [](const policy::Network& same) -> Result<policy::Network> { return same; });
}

Task<Result<>> Fleet::Reconcile() {
  host_.doubts = false;
  std::map<std::string, std::optional<int64_t>> epochs;
  for (const records::Ownership& each : CO_TRY(host_.records.nodes().Owned(host_.node)))
    epochs[each.sandbox_id] = each.epoch;
  for (const auto& [id, sandbox] : sandboxes_) CO_TRY(sandbox->Confirm(epochs[id]));
  for (const auto& [id, epoch] : epochs) {
    if (epoch && !Find(id)) LogFailure(Receive(id));
  }
  CO_TRY(co_await host_.records.Sync());
  for (const auto& [id, sandbox] : sandboxes_) sandbox->Unfence();
  co_return Ok();
}

void Fleet::Fence() {
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox->record().policy.restore_on_failure) sandbox->Fence();
  }
}

}  // namespace berth::fleet
