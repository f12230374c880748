// All the sandboxes of this host.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "fleet/window.h"
#include "sandbox/sandbox.h"
#include "templates/library.h"

namespace berth::fleet {

using Sandboxes = std::map<std::string, std::shared_ptr<sandbox::Sandbox>, std::less<>>;

struct Settings {
  std::chrono::seconds idle_timeout{};  // Of new sandboxes; zero for none.
  std::chrono::hours history{7 * 24};   // How long an ended sandbox's record is kept.
};

struct CreateRequest {
  // Its size, variables, metadata, policy, network and idempotency key.
  records::SandboxRecord record;
  // One of the two.
  std::optional<records::SnapshotRecord> snapshot;
  std::optional<records::BuildRecord> build;
};

class Fleet {
 public:
  Fleet(sandbox::Host& host, engine::Slots& slots, templates::Library& library, Settings settings)
      : host_(host), slots_(slots), library_(library), settings_(settings) {}

  // Takes over what an earlier server left. It comes before any launch. `boot` tells this run of
  // the host from others.
  Task<Result<>> Adopt(std::string boot);
  // Warms the pool and sets the sandboxes going, once the launcher has an engine.
  Task<Result<>> Start();
  // Waits for calls under way and holds back later ones. Running sandboxes stay, unless `pause`.
  Task<> Retire(bool pause);
  // Destroys what is unused.
  Task<> Stop();

  templates::Library& library() { return library_; }
  const Settings& settings() const { return settings_; }
  sandbox::Host& host() { return host_; }
  const Sandboxes& sandboxes() const { return sandboxes_; }

  // If it fails, or `abandoned` returns first, it leaves nothing behind.
  Task<Result<records::SandboxRecord>> Create(CreateRequest request,
                                              std::function<Task<>()> abandoned);
  // Each of the forks may fail by itself.
  Task<Result<std::vector<Result<records::SandboxRecord>>>> Fork(
      std::shared_ptr<sandbox::Sandbox> parent, size_t count, std::chrono::seconds timeout);
  // Null if it has ended.
  std::shared_ptr<sandbox::Sandbox> Find(std::string_view id) const;
  // Those that have not ended. Valid until the next `co_await`.
  std::vector<const records::SandboxRecord*> Live() const;
  std::vector<const records::SandboxRecord*> Live(std::string_view tenant) const;

  // For a cluster; in ownership.cc.
  // The tenant's on all nodes, in the window's order. The others' records are kept in `others`.
  Result<std::vector<const records::SandboxRecord*>> LiveAnywhere(
      std::string_view tenant, const Window& window,
      std::vector<records::SandboxRecord>& others) const;
  // All the sandboxes that it has made and their usage; and how many of them have not ended.
  Result<std::pair<records::Totals, int64_t>> TotalsOf(std::string_view tenant) const;
  // Takes a sandbox up if the records have it as this node's.
  Result<> Receive(const std::string& id);
  // Takes up and lets go of sandboxes until it agrees with the records, and lifts any fence.
  Task<Result<>> Reconcile();
  // Of those that would be restored on another node.
  void Fence();

 private:
  static Task<> Wake(std::shared_ptr<sandbox::Sandbox> sandbox);
  static Task<> Reseal(std::shared_ptr<sandbox::Sandbox> sandbox);

  // Leave to run, from the tenant's quotas and from the host.
  struct Permit {
    std::shared_ptr<sandbox::Claim> claim;
    launch::Admission::Ticket ticket;
  };

  Task<Result<Permit>> Admit(const records::SandboxRecord& record,
                             std::shared_ptr<sandbox::Claim> claim, int64_t resident_bytes);
  Task<Result<records::SandboxRecord>> FromPool(sandbox::Snapshot snapshot,
                                                records::SandboxRecord record,
                                                std::shared_ptr<sandbox::Claim> claim);
  Task<Result<records::SandboxRecord>> FromSnapshot(sandbox::Snapshot snapshot,
                                                    records::SandboxRecord record, Permit permit,
                                                    json::object origin);
  Result<records::SandboxRecord> Register(records::SandboxRecord record,
                                          std::shared_ptr<launch::Guest> guest,
                                          const Permit& permit, json::object origin);
  Result<std::shared_ptr<sandbox::Sandbox>> Add(records::SandboxRecord record);
  Task<> Supervise(std::shared_ptr<sandbox::Sandbox> sandbox);

  // In upkeep.cc.
  Task<> MeterAll();
  void SaveUsage();
  Task<> Scrub();
  Task<> Collect();

  sandbox::Host& host_;
  engine::Slots& slots_;
  templates::Library& library_;
  Settings settings_;
  Sandboxes sandboxes_;
  bool needs_scrub_ = false;
  TaskSet upkeep_{host_.executor};
};

}  // namespace berth::fleet
