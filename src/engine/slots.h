// The server's hold on the slots that berth-helper makes.
#pragma once

#include <memory>
#include <set>
#include <vector>

#include "engine/helper_client.h"
#include "http/stream.h"

namespace berth::engine {

class Slots;

// A slot with its engine process. Destroying it kills the engine and removes the slot.
class Machine {
 public:
  Machine(Slots& slots, uint32_t number, std::vector<UniqueFd> handles);
  Machine(const Machine&) = delete;
  ~Machine() { Destroy(); }

  // Does it early, for when something that may be slow to let go still refers to the machine.
  void Destroy();
  bool exited();

  uint32_t slot() const { return number_; }

  // The guest's outbound traffic arrives at these. `handle` is kTcpTrap or kDnsTrap.
  Result<UniqueFd> Trap(slot::Handle handle) const;

  // Connects to the guest over the private link.
  Task<Result<http::Stream>> Dial(uint16_t port);
  // Returns when the engine process ends.
  Task<> WaitForExit();
  // The start of what the engine and the guest's console printed.
  std::string Log() const { return slot::ReadLog(handles_[slot::kLog].get()); }
  // Returns when use passes the guest's size, or the host reclaims memory from it.
  Task<> WaitForMemoryPressure();

  // Once the engine has exited: whether the host's kernel killed it for lack of memory.
  Task<bool> RanOutOfMemory();

  // As the host's kernel counts them, so a guest cannot lie.
  std::chrono::microseconds CpuTime() const { return slot::CpuTime(handles_[slot::kCpuUse].get()); }
  int64_t ResidentBytes() const;
  int64_t DiskBytes() const;

  // For engines: has the helper carry out its part of a step, on this slot.
  Task<Result<slot::Message>> Ask(slot::Request request);
  Task<Result<>> Do(slot::Request request);
  // For engines: the snapshot whose files are in place.
  std::string staged;
  // For engines: whether Slots::Prepare has already restored it.
  bool restored = false;

 private:
  Slots& slots_;
  uint32_t number_;
  std::vector<UniqueFd> handles_;
  bool destroyed_ = false;
  bool alarm_raised_ = false;  // Nothing signals that use has fallen, so it must be looked at.
  Descriptor process_;
  Descriptor memory_events_;
};

// What an earlier server left.
struct Adopted {
  std::vector<std::unique_ptr<Machine>> machines;
  std::set<uint32_t> out_of_memory;  // Slots whose engine the host's kernel has killed.
};

class Slots {
 public:
  Slots(const Executor& executor, HelperClient& helper)
      : executor_(executor), helper_(helper), teardowns_(executor) {}

  // Chooses the engine. Gives the shapes, less their sizes, of slot::kBuiltInTemplates.
  Task<Result<std::vector<slot::Shape>>> Install(slot::EngineKind engine);
  // Makes a slot in which the engine waits to restore, or to boot with the disk of `snapshot` or
  // else an empty one. With `parts.memory`, that is the snapshot which it will restore next, and
  // may already have. It must not be cancelled.
  Task<Result<std::unique_ptr<Machine>>> Prepare(slot::Shape shape, std::string snapshot = {},
                                                 slot::Parts parts = {});

  // Takes over the slots that an earlier server left: returns those of `wanted` whose engine still
  // runs, and destroys all others. If it fails, it destroys none. Call it before Prepare.
  Task<Result<Adopted>> Adopt(std::set<uint32_t> wanted);

  // Waits for the teardown of destroyed machines. False if any has ever failed.
  Task<bool> Drain();

 private:
  friend class Machine;

  void Destroy(uint32_t number) { teardowns_.Spawn(TearDown(number)); }
  Task<> TearDown(uint32_t number);

  Executor executor_;
  HelperClient& helper_;
  std::set<uint32_t> taken_;
  uint32_t last_taken_ = 0;
  bool teardown_failed_ = false;
  TaskSet teardowns_;
};

}  // namespace berth::engine
