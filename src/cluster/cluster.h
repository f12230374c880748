// One node's part in a cluster. The nodes agree only through the records; docs/cluster.md has the
// rules.
#pragma once

#include <set>

#include "cluster/peers.h"
#include "cluster/placement.h"
#include "fleet/fleet.h"

namespace berth::cluster {

class Cluster {
 public:
  struct Settings {
    std::string address;
    std::chrono::seconds lease{};
    // Reads again what other nodes may have changed, and is kept in memory outside the fleet.
    std::function<Result<>()> refresh;
  };

  Cluster(fleet::Fleet& fleet, tls::Authority authority, std::string token, Settings settings);

  // Takes a lease, and keeps it. It comes before the fleet adopts anything.
  Task<Result<>> Join();
  // Once the fleet has started.
  Task<> Open();
  // Moves every sandbox away, and takes no more. If no node can, they wait in the bucket. If it
  // fails, the node stays in service.
  Task<Result<>> Drain();
  // A node that has nothing left gives up its lease.
  Task<> Leave();

  const std::string& id() const { return host_.node; }
  bool draining() const { return draining_; }
  // As of now, if the records can be read.
  Task<std::vector<records::NodeRecord>> Nodes();
  // Returns once the others have refreshed, or had their time to.
  Task<> RefreshOthers();

  // The rest is in routing.cc. Those that give a bool have answered the exchange if it is true.
  Task<Result<>> Secure(http::Stream& stream) { return peers_.Secure(stream); }
  Task<Result<>> ServePeer(http::Handler answer, http::Exchange& exchange);
  Task<Result<bool>> RouteCall(http::Exchange& exchange);
  Task<Result<bool>> RouteTraffic(http::Exchange& exchange, std::string sandbox_id);
  // Nothing if the sandbox is to be made here.
  Task<Result<std::optional<http::Response>>> PlaceCreate(http::Exchange& exchange,
                                                          std::string body, Needs needs);
  // The replies of the others to the same GET, unless it came from one of them.
  Task<std::vector<http::Response>> Gather(const http::Exchange& exchange);

 private:
  struct Sighting {
    int64_t beats = -1;
    Clock::time_point since;
  };

  records::Nodes records() { return host_.records.nodes(); }
  records::NodeRecord Self() const;
  std::vector<records::NodeRecord> Others() const;
  std::optional<records::NodeRecord> Named(std::string_view node_id) const;
  // Empty if no node takes sandboxes.
  std::string Place(const Needs& needs);
  static Needs NeedsOf(const records::SandboxRecord& record);

  Task<> Keep();
  Task<Result<>> Beat();
  Task<Result<>> Renew();
  Task<> ListKits();
  Task<> Tend();
  Task<Result<>> Inherit(std::string from);
  Task<Result<>> Rehome(std::string sandbox_id, std::string from, bool only_if_lost);
  Task<Result<>> Move(std::shared_ptr<sandbox::Sandbox> sandbox, std::string to);

  Task<Result<bool>> Route(http::Exchange& exchange, std::string sandbox_id, bool wakes);
  Task<Result<std::string>> OwnerOf(std::string sandbox_id);
  Task<Result<bool>> ForwardTo(std::string node_id, http::Exchange& exchange);
  Task<std::vector<std::pair<std::string, http::Response>>> AskOthers(std::string question);

  fleet::Fleet& fleet_;
  sandbox::Host& host_;
  Settings settings_;
  Peers peers_;
  bool open_ = false;
  bool draining_ = false;
  std::string kits_;
  std::vector<records::NodeRecord> nodes_;  // At the last beat.
  std::map<std::string, Sighting> sightings_;
  std::optional<int64_t> own_changes_;  // When the fleet last agreed with the records.
  int64_t all_changes_ = 0;
  std::map<std::string, std::string> owners_;  // Of others' sandboxes, as last found.
  std::set<std::string> moving_;
  Signal moved_{host_.executor};
  Turns beats_{host_.executor};
  Turns drains_{host_.executor};
  TaskSet upkeep_{host_.executor};
};

}  // namespace berth::cluster
