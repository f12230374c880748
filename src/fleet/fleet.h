// All the sandboxes of this host.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "fleet/pool.h"
#include "sandbox/sandbox.h"

namespace berth::fleet {

struct CreateRequest {
  std::chrono::seconds timeout{};
  StringMap metadata;
  StringMap envs;
  std::string idempotency_key;
  std::string request_hash;
};

class Fleet {
 public:
  Fleet(const Executor& executor, records::Records& records, engine::Slots& slots,
        Launcher& launcher, PoolLimits limits);

  // Takes over the sandboxes that an earlier server left running. It comes before any launch.
  Task<Result<>> Adopt();
  // Warms the pool, once the launcher has an engine.
  Task<Result<>> Start();
  // Destroys what is unused. Running sandboxes stay, for the next server to adopt.
  Task<> Stop();

  const sandbox::Template& base() const { return launcher_.source(); }

  // If it fails or is cancelled, it leaves nothing behind.
  Task<Result<records::SandboxRecord>> Create(CreateRequest request);
  // Null unless it is running.
  std::shared_ptr<sandbox::Sandbox> Find(std::string_view id) const;
  // Valid until the next `co_await`.
  std::vector<const records::SandboxRecord*> Running() const;

 private:
  Task<Result<records::SandboxRecord>> Bind(std::unique_ptr<sandbox::Guest> guest,
                                            const CreateRequest& request);
  void Add(records::SandboxRecord record, std::unique_ptr<sandbox::Guest> guest);
  Task<> Supervise(std::shared_ptr<sandbox::Sandbox> sandbox);
  Task<> ForgetOldRecords();

  Executor executor_;
  records::Records& records_;
  engine::Slots& slots_;
  Launcher& launcher_;
  Pool pool_;
  std::map<std::string, std::shared_ptr<sandbox::Sandbox>, std::less<>> sandboxes_;
  TaskSet tasks_;
};

}  // namespace berth::fleet
