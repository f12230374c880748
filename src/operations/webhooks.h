// Tells tenants' own servers what happens to their sandboxes, as standardwebhooks.com describes.
#pragma once

#include <list>

#include "sandbox/host.h"

namespace berth::operations {

// An event is recorded before the call that caused it is answered, and sent until it is accepted.
class Webhooks {
 public:
  struct Hook {
    records::WebhookRecord record;
    std::string key;
    Signal changed;
    records::Backlog pending;
    std::string last_error;  // Empty once a delivery has succeeded.
    bool removed = false;
  };
  using Hooks = std::list<std::shared_ptr<Hook>>;
  // Hears "delivered", "failed" or "dropped".
  using Tally = std::function<void(std::string_view outcome)>;

  Webhooks(sandbox::Host& host, Tally tally)
      : host_(host), tally_(std::move(tally)), senders_(host.executor) {}

  // Reads them from the records, and goes on with what has not been delivered.
  Result<> Refresh();
  void Announce(const records::SandboxRecord& sandbox, std::string_view kind,
                const json::object& detail);

  // Without `events`, it gets all.
  Task<Result<std::shared_ptr<Hook>>> Add(std::string tenant, std::string url,
                                          std::vector<std::string> events);
  Task<Result<>> Remove(std::string tenant, std::string id);
  const Hooks& Of(const std::string& tenant) { return hooks_[tenant]; }

 private:
  Result<std::shared_ptr<Hook>> Load(records::WebhookRecord record);
  Result<> Queue(Hook& hook, std::string body);
  Task<> Send(std::shared_ptr<Hook> hook);
  Task<> Deliver(std::shared_ptr<Hook> hook, records::Delivery delivery);
  Task<Result<>> Post(const Hook& hook, const records::Delivery& delivery);

  sandbox::Host& host_;
  Tally tally_;
  std::map<std::string, Hooks> hooks_;  // By tenant.
  TaskSet senders_;
};

}  // namespace berth::operations
