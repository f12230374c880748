// Kits, images and snapshots. Each is kept for as long as a record or a Hold refers to it.
#pragma once

#include <map>
#include <memory>

#include "engine/helper_client.h"
#include "records/records.h"

namespace berth::artifacts {

// Take one before using an artifact across a `co_await`, and before deleting a record that refers
// to one. A snapshot or image goes with the last Hold on it, unless a record needs it.
using Hold = std::shared_ptr<void>;

// What a guest can be started from.
struct Snapshot {
  slot::Shape shape;
  records::Saved saved;
  Hold hold;
};

class Store {
 public:
  Store(const Executor& executor, engine::HelperClient& helper, records::Records& records)
      : helper_(helper), records_(records), removals_(executor) {}

  Snapshot Keep(slot::Shape shape, records::Saved saved = {});
  // A name for a snapshot that is about to be written.
  Snapshot Draft(slot::Shape shape, bool has_memory);
  // The same for an image, which takes the place of the shape's. Gives the file to fill.
  Task<Result<std::pair<Snapshot, UniqueFd>>> DraftImage(slot::Shape shape);

  // Makes a snapshot that has been written checkable and durable, unless it is, and notes its size.
  Task<Result<>> Seal(Snapshot& snapshot);
  // Makes its image durable, and gives the size.
  Task<Result<int64_t>> SealImage(const Snapshot& snapshot) { return Seal(snapshot.shape.image); }
  // Fails with kConflict unless a sealed snapshot can restore its memory, or else boot its disk.
  Task<Result<>> Verify(const Snapshot& snapshot);

  // Removes all that nothing refers to, such as old kits and what a crash left.
  Task<Result<>> Sweep();
  // Waits for removals.
  Task<> Drain() { return removals_.Join(); }

 private:
  Task<Result<int64_t>> Seal(std::string name);
  void Release(const std::string& name);
  Task<> Remove(std::string name);

  engine::HelperClient& helper_;
  records::Records& records_;
  std::map<std::string, size_t, std::less<>> holds_;
  TaskSet removals_;
};

}  // namespace berth::artifacts
