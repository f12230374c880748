#include "cluster/cluster.h"

#include <fmt/ranges.h>

#include "base/defer.h"
#include "base/log.h"

namespace berth::cluster {
namespace {

using records::NameOfNode;
using records::NodeRecord;
using records::SandboxRecord;
using records::State;

constexpr auto kBeatTime = 1s;
constexpr auto kTimeToFinish = 3s;  // For the requests of a sandbox that is about to move.
constexpr size_t kMovesAtOnce = 4;
constexpr int64_t kInheritedAtOnce = 100;

}  // namespace

Cluster::Cluster(fleet::Fleet& fleet, tls::Authority authority, std::string token,
                 Settings settings)
    : fleet_(fleet),
      host_(fleet.host()),
      settings_(std::move(settings)),
      peers_(host_.executor, std::move(authority), std::move(token)) {}

NodeRecord Cluster::Self() const {
  return {.id = id(),
          .address = settings_.address,
          .lease_ms = settings_.lease / 1ms,
          .seen_at = Now(),
          .draining = draining_,
          .room = open_ ? static_cast<int64_t>(host_.admission.Room()) : 0,
          .sandboxes = std::ssize(fleet_.sandboxes()),
          .kits = kits_,
          .warm = open_ ? fmt::to_string(fmt::join(fleet_.library().Warm(), ",")) : ""};
}

std::vector<NodeRecord> Cluster::Others() const {
  std::vector<NodeRecord> others = nodes_;
  std::erase_if(others, [&](const NodeRecord& node) { return node.lost || node.id == id(); });
  return others;
}

// One that had this address before is no longer there.
std::optional<NodeRecord> Cluster::Named(std::string_view node_id) const {
  const auto found = std::ranges::find(nodes_, node_id, &NodeRecord::id);
  if (found == nodes_.end() || found->lost || found->address == settings_.address)
    return std::nullopt;
  return *found;
}

Needs Cluster::NeedsOf(const SandboxRecord& record) {
  return {.kit =
              record.state == State::kRunning || record.saved.has_memory ? record.shape.kit : ""};
}

std::string Cluster::Place(const Needs& needs) {
  std::vector<NodeRecord> candidates = Others();
  std::erase_if(candidates,
                [&](const NodeRecord& node) { return !peers_.answers(node) || !Named(node.id); });
  candidates.push_back(Self());
  const NodeRecord* chosen = Choose(candidates, id(), needs);
  if (chosen == nullptr) return {};
  for (NodeRecord& node : nodes_) {
    if (node.id == chosen->id && node.room > 0) --node.room;
  }
  return chosen->id;
}

Task<Result<>> Cluster::Join() {
  CO_TRY(co_await Beat());
  for (const NodeRecord& other : Others()) {
    if (NameOfNode(other.id) != NameOfNode(id())) continue;
    const auto reply = co_await peers_.Ask(other, "ping");
    if (!reply || reply->body != other.id) continue;
    draining_ = true;  // So that it gives up its lease.
    co_return Fail(Code::kConflict, "the node at {} is named '{}' already; give another --node",
                   other.address, NameOfNode(id()));
  }
  CO_TRY(records().ClearHoldings(id()));
  upkeep_.Spawn(Keep());
  co_return Ok();
}

Task<> Cluster::Open() {
  co_await ListKits();
  open_ = true;
  std::ignore = co_await Beat();
  co_await RefreshOthers();
  upkeep_.Spawn(Tend());
}

Task<> Cluster::Leave() {
  upkeep_.Cancel();
  co_await upkeep_.Join();
  if (!draining_ || !fleet_.Live().empty()) co_return;
  for (const auto& state : records().Beat(Self()).value_or(std::vector<records::NodeState>())) {
    if (state.node.id == id()) LogFailure(records().MarkLost(state));
  }
}

Task<> Cluster::Keep() {
  while (true) {
    co_await Sleep(kBeatTime);
    std::ignore = co_await Beat();
    peers_.Watch(Others());
  }
}

Task<Result<>> Cluster::Beat() {
  const auto turn = co_await beats_.Take();
  const auto fence_if_late = [&] {
    if (!open_ || Clock::now() < host_.lease_until) return;
    own_changes_.reset();
    fleet_.Fence();
  };
  fence_if_late();
  const Result<> renewed = co_await Renew();
  if (renewed) co_return renewed;
  if (renewed.error().code != Code::kUnavailable) LogFailure(renewed);
  // The others may have been as unable to renew theirs, so their time starts again.
  sightings_.clear();
  own_changes_.reset();
  fence_if_late();
  co_return renewed;
}

// The others see this beat after `sent`, and then wait a whole lease. So this node has fenced its
// sandboxes before any is restored elsewhere.
Task<Result<>> Cluster::Renew() {
  const Clock::time_point sent = Clock::now();
  std::vector<records::NodeState> states = CO_TRY(records().Beat(Self()));
  int64_t own_changes = 0, all_changes = 0;
  std::map<std::string, Sighting> sightings;
  nodes_.clear();
  for (const records::NodeState& state : states) {
    nodes_.push_back(state.node);
    all_changes += state.changes;
    if (state.node.id == id()) own_changes = state.changes;
  }
  if (std::exchange(all_changes_, all_changes) != all_changes) owners_.clear();
  for (const records::NodeState& state : states) {
    Sighting& seen = sightings[state.node.id] = sightings_[state.node.id];
    if (seen.beats != state.beats) seen = {state.beats, Clock::now()};
    if (state.node.lost || sent < seen.since + state.node.lease_ms * 1ms) continue;
    LogInfo("the lease of node {} has run out", NameOfNode(state.node.id));
    CO_TRY(records().MarkLost(state));
  }
  sightings_ = std::move(sightings);
  const bool changed = own_changes_ != own_changes || host_.doubts;
  if (open_ && changed) {
    CO_TRY(co_await fleet_.Reconcile());
    own_changes_ = own_changes;
  }
  host_.lease_until = sent + settings_.lease * 2 / 3;
  co_return host_.quotas.ShareAll(/*again=*/changed);
}

Task<std::vector<NodeRecord>> Cluster::Nodes() {
  co_await RefreshOthers();
  std::ignore = co_await Beat();
  co_return nodes_;
}

Task<> Cluster::RefreshOthers() { co_await AskOthers("refresh"); }

Task<> Cluster::ListKits() {
  const auto kits = co_await host_.store.Kits();
  if (!kits) co_return;
  kits_.clear();
  for (const std::string& name : *kits) kits_.append(name).append(",");
}

// Apart from the beats, which nothing may hold up.
Task<> Cluster::Tend() {
  for (int round = 1;; ++round) {
    co_await Sleep(kBeatTime);
    if (!own_changes_) continue;
    if (round % 5 == 0) std::ignore = settings_.refresh();
    if (round % 60 == 0) co_await ListKits();
    const auto precedes = [&](const NodeRecord& node) {
      return node.id < id() && !node.draining && peers_.answers(node);
    };
    if (draining_ || std::ranges::any_of(Others(), precedes)) continue;
    LogFailure(co_await Inherit(""));
    for (const NodeRecord& node : std::vector(nodes_)) {
      if (!node.lost) continue;
      const Result<> inherited = co_await Inherit(node.id);
      LogFailure(inherited);
      const bool replaced = std::ranges::any_of(nodes_, [&](const NodeRecord& other) {
        return !other.lost && NameOfNode(other.id) == NameOfNode(node.id);
      });
      if (inherited && (replaced || Now() > node.seen_at + 24h))
        LogFailure(records().Forget(node.id));
    }
  }
}

Task<Result<>> Cluster::Inherit(std::string from) {
  if (!from.empty())
    CO_TRY(host_.records.templates().FailBuildsOf(from, "its node was lost; build again"));
  while (true) {
    const auto owned = CO_TRY(records().Owned(from, kInheritedAtOnce));
    if (owned.empty()) co_return Ok();
    for (const records::Ownership& each : owned) {
      CO_TRY(co_await Rehome(each.sandbox_id, from, /*only_if_lost=*/true));
      co_await Yield();
    }
  }
}

// One on disk can be taken from its owner at any time, since starting it takes a write.
Task<Result<>> Cluster::Rehome(std::string sandbox_id, std::string from, bool only_if_lost) {
  SandboxRecord next;
  bool was_running = false;
  CO_TRY(records().Reassign(sandbox_id, [&](SandboxRecord& record, bool owner_lost) -> Result<> {
    was_running = record.state == State::kRunning;
    if (record.owner != from || ((was_running || only_if_lost) && !owner_lost))
      return Fail(Code::kUnavailable, "the node '{}' does not answer; retry shortly",
                  NameOfNode(from));
    if (was_running) record = TRY(host_.catalog.AfterFailure(record, sandbox::kNodeLost));
    if (record.state != State::kEnded) record.owner = Place(NeedsOf(record));
    if (record.owner.empty() && record.state != State::kEnded)
      return Fail(Code::kUnavailable, "every node is draining; retry shortly");
    next = record;
    return {};
  }));
  CO_TRY(co_await host_.records.Sync());
  owners_.erase(sandbox_id);
  sandbox::Journal journal(host_.history, sandbox_id,
                           std::bind_front(std::cref(host_.on_event), std::cref(next)));
  if (next.state == State::kEnded) {
    journal.Add("ended", {{"reason", next.end_reason}});
  } else {
    journal.Add(was_running ? "restored" : "moved",
                {{"from", NameOfNode(from)}, {"to", NameOfNode(next.owner)}});
  }
  co_return Ok();
}

// Requests that arrive meanwhile wait, and then follow it.
Task<Result<>> Cluster::Move(std::shared_ptr<sandbox::Sandbox> sandbox, std::string to) {
  const std::string sandbox_id = sandbox->record().id;
  while (!moving_.insert(sandbox_id).second) co_await moved_.Wait();
  const Defer done([&] {
    moving_.erase(sandbox_id);
    moved_.NotifyAll();
  });
  const Clock::time_point deadline = Clock::now() + kTimeToFinish;
  while (sandbox->in_use() && Clock::now() < deadline) co_await Sleep(20ms);
  Result<> moved = co_await sandbox->HandOver(std::move(to));
  co_return moved || moved.error().code != Code::kNotFound ? moved : Ok();
}

Task<Result<>> Cluster::Drain() {
  const auto alone = co_await drains_.Take();
  const bool was_drained = std::exchange(draining_, true);
  Result<> outcome = co_await Beat();
  if (outcome) co_await RefreshOthers();
  // Creates that were under way, or waiting, have a claim by now.
  for (Turns moves(host_.executor, kMovesAtOnce);
       outcome && (!fleet_.Live().empty() || host_.quotas.any_claims()); co_await Sleep(20ms)) {
    const auto move = [&](std::shared_ptr<sandbox::Sandbox> sandbox) -> Task<> {
      const auto turn = co_await moves.Take();
      const Result<> moved = co_await Move(sandbox, Place(NeedsOf(sandbox->record())));
      if (!moved) outcome = moved;
    };
    TaskSet moving(host_.executor);
    for (const SandboxRecord* record : fleet_.Live()) moving.Spawn(move(fleet_.Find(record->id)));
    co_await moving.Join();
  }
  host_.history.Flush();
  if (!outcome) {
    draining_ = was_drained;
    std::ignore = co_await Beat();
  }
  co_await RefreshOthers();
  co_return outcome;
}

}  // namespace berth::cluster
