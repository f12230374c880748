// One sandbox, from its start to its end.
#pragma once

#include <memory>

#include "sandbox/host.h"
#include "sandbox/journal.h"
#include "sandbox/lifecycle.h"
#include "sandbox/meter.h"

namespace berth::sandbox {

struct PauseOptions {
  bool memory = true;
  bool require_healthy_guest = false;
  std::string_view cause = "request";
};

struct ResumeOptions {
  std::chrono::seconds timeout{};
  bool memory = true;
  // Picks the size, given the present one.
  std::function<Result<slot::Size>(slot::Size)> resize;
};

// Calls that change it take turns, so concurrent ones act as if made in some order. End alone does
// not wait: a call that it overtakes fails with kNotFound. Each writes the record before it
// returns, and one that fails leaves the sandbox as it was.
class Sandbox : public std::enable_shared_from_this<Sandbox> {
 public:
  // One request's use of the guest. The sandbox is not idle while it lives.
  struct Visit {
    std::shared_ptr<Guest> guest;
    std::shared_ptr<http::Client> client;
    std::shared_ptr<void> presence;
  };

  // `network` is what the record has sealed.
  Sandbox(Host& host, records::SandboxRecord record, policy::Network network);
  // For one that runs: hands it its guest, whose counter stands at the record's `slot_cpu`.
  void Attach(std::shared_ptr<Guest> guest, launch::Seat seat, std::shared_ptr<Claim> claim);
  // For one that has booted: runs its template's start command, and waits a while until it is
  // ready.
  Task<> StartServices();
  // Carries out its duties until it has ended.
  Task<> Supervise();

  const records::SandboxRecord& record() const { return record_; }
  State state() const { return record_.state; }
  const policy::Network& network() const { return *network_; }
  Journal& journal() { return journal_; }
  const Meter& meter() const { return meter_; }
  // What its own disk or saved state takes up on the host.
  int64_t StoredBytes() const;

  // Wakes it if it wakes on traffic. Fails with kNotFound if it does not run then.
  Task<Result<Visit>> Enter();
  // The same for a look that neither wakes it nor counts as activity.
  Task<Result<Visit>> Peek();
  // Returns once that guest is no longer the one that runs, or after `limit`.
  Task<> WaitUntilGone(const Guest& guest, Clock::duration limit);

  // Changes its end time or policy.
  Task<Result<>> Edit(std::function<Result<>(records::SandboxRecord&)> edit);
  // It holds for the next request, and cuts the connections that it forbids.
  Task<Result<>> EditNetwork(std::function<Result<policy::Network>(const policy::Network&)> edit);
  Task<Result<>> Pause(PauseOptions options);
  // Resumes it if it is paused, and then gives true. It only ever moves the end time later.
  Task<Result<bool>> Connect(ResumeOptions options);
  // Its present state, to start forks from. It would not survive a restart of the server.
  Task<Result<Snapshot>> Copy();
  // The same for a backup: with its disk apart, and sealed.
  Task<Result<Snapshot>> Preserve();
  Task<Result<records::SnapshotRecord>> TakeSnapshot(std::string name, bool memory);
  // Leaves it running, with the snapshot's memory and disk in place of its own.
  Task<Result<>> RollBack(records::SnapshotRecord snapshot);
  // Cuts its streams and erases it. The first reason stays.
  void End(std::string_view reason, std::string_view cause = {});
  // Succeeds if the record tells of its end, as it does after End unless the disk is full.
  Result<> RecordEnd();

  // Measures it, and takes a sample for its metrics.
  void Tick();
  // Brings its usage up to now.
  void Measure();
  // The same, and asks the guest for its figures and for ends that nobody heard.
  Task<> Survey();

  // For relieving the host's memory.
  bool occupied() const { return !turns_.idle(); }
  bool in_use() const { return visitors_ > 0; }
  bool has_connections() const { return gateway_ && gateway_->in_use(); }
  Time last_active() const { return moments_.active; }
  bool frozen() const { return guest_ && state() != State::kRunning; }
  void LetGo();
  Task<Result<>> Park();
  Task<Result<>> Unpark(std::string_view cause);
  // Whether it was parked in the middle of something, and should go on as soon as it can.
  bool interrupted() const { return state() == State::kParked && interrupted_; }

  // For a cluster; in ownership.cc.
  // Leaves it on disk, as that node's or with none as anybody's. This object has then ended.
  Task<Result<>> HandOver(std::string node);
  // Cuts it off and freezes it, since another node may soon run it.
  void Fence();
  // Given its epoch in the records, if they have it as this node's. Ends this object if it is not.
  Result<> Confirm(std::optional<int64_t> epoch);
  void Unfence();

  // For the server's start and stop.
  Task<> Thaw();
  // Waits for calls under way, pauses it if asked, and lets no other call begin.
  Task<> Retire(bool pause);

 private:
  // In saving.cc, as are the calls above that move it between memory and disk. They need the turn.
  Task<Result<Snapshot>> Save(slot::Parts parts, bool require_healthy_guest);
  Task<Result<Snapshot>> Capture(slot::Parts parts);
  Task<Result<>> Suspend(Change change, PauseOptions options);
  Task<Result<>> Resume(records::SandboxRecord next, bool memory, std::string_view cause);
  Task<Result<>> Replace(Change change, Snapshot snapshot, records::SandboxRecord next,
                         json::object detail);
  Task<Result<records::SnapshotRecord>> Publish(Snapshot snapshot, std::string name, bool rolling);

  // Makes this its record, durably.
  Task<Result<>> Record(records::SandboxRecord next);
  // The one way in which its state changes, but for End.
  Task<Result<>> Apply(Change change, records::SandboxRecord next, json::object detail);
  // Ends this object, and leaves the record alone.
  void Disown();
  static Task<> FollowFence(std::shared_ptr<Sandbox> self);
  void GiveUpSeat();
  Result<> OpenGateway();
  Result<> CheckAlive() const;
  Result<> CheckVisitable() const;
  Snapshot OwnSnapshot() { return host_.store.Keep(record_.shape, record_.saved); }
  Time FreshEndTime(std::chrono::seconds timeout) const;
  // Its record, with the end time that it gets if it starts again without being told one.
  records::SandboxRecord Woken() const;
  Task<Result<>> Perform(Duty duty, std::shared_ptr<void> turn);
  Task<Result<>> AskGuest();
  static Task<> Watch(std::shared_ptr<Sandbox> self, std::shared_ptr<Guest> guest);
  static Task<> Tend(std::shared_ptr<Sandbox> self, bool trim);

  Host& host_;
  records::SandboxRecord record_;
  std::shared_ptr<Guest> guest_;  // Also for a while after a pause, frozen.
  std::shared_ptr<const policy::Network> network_;
  std::unique_ptr<egress::Gateway> gateway_;  // While it runs.
  launch::Seat seat_;
  std::shared_ptr<Claim> claim_;  // For as long as it has a seat.
  Journal journal_;
  Meter meter_;
  Moments moments_;
  size_t visitors_ = 0;
  Clock::time_point entered_at_;
  bool interrupted_ = true;  // Of one that an earlier server parked, nobody knows.
  std::optional<std::pair<Clock::time_point, Error>> failed_resume_;
  artifacts::Hold last_use_;  // From its end until that is recorded.
  std::string end_cause_;
  bool fenced_ = false;
  bool in_doubt_ = false;  // Whether a write that failed may have changed its record.
  bool tending_ = false;
  bool trimmed_ = true;
  Turns turns_;
  std::shared_ptr<void> last_turn_;
  Signal changed_;
};

}  // namespace berth::sandbox
