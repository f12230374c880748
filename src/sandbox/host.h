// What all the sandboxes of a server share.
#pragma once

#include <set>

#include "egress/gateway.h"
#include "launch/pool.h"
#include "records/history.h"
#include "sandbox/catalog.h"
#include "sandbox/quotas.h"

namespace berth::sandbox {

using artifacts::Snapshot;
using launch::Guest;

class Sandbox;

struct Host {
  // Fails unless the snapshot's guest can be started at `size`.
  Result<> CheckResize(const Snapshot& snapshot, slot::Size size);
  // Starts a guest as the sandbox of `record`. The snapshot must have been verified, or be new.
  Task<Result<std::shared_ptr<Guest>>> Launch(Snapshot snapshot, records::SandboxRecord record);
  Result<std::unique_ptr<egress::Gateway>> OpenGateway(Guest& guest, egress::Context context);
  // Gives a guest the sandbox's variables, the time and entropy.
  Task<Result<>> Bind(Guest& guest, const records::SandboxRecord& record, bool restored = false);

  Executor executor;
  records::Records& records;
  records::History& history;
  artifacts::Store& store;
  Catalog& catalog;
  launch::Launcher& launcher;
  launch::Pool& pool;
  launch::Admission& admission;
  secrets::Vault& vault;
  egress::Services egress;
  std::chrono::seconds linger;  // How long a paused guest stays frozen in memory.
  // Hears each event of a sandbox's history, and each entry of an egress log.
  std::function<void(const records::SandboxRecord&, std::string_view, const json::object&)>
      on_event;
  std::function<void(std::string_view kind, const json::object& detail)> on_egress;
  std::string node;  // Its id, in a cluster.
  // From then on, another node may restore those of its sandboxes that ask for that.
  Clock::time_point lease_until = Clock::time_point::max();
  bool doubts = false;  // Whether the records may differ from what some sandbox believes.
  Quotas quotas{records, node};
  // Those that have a guest or a seat. Paused ones can be far more, and need no looking after.
  std::set<std::shared_ptr<Sandbox>> present;
  TaskSet tasks{executor};
};

}  // namespace berth::sandbox
