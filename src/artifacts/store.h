// Kits, images and snapshots. Each is kept for as long as a record or a Hold refers to it.
// With a bucket, snapshots and images live there, and the node's folder is a cache.
#pragma once

#include <map>
#include <memory>
#include <set>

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

class Bucket;
class Cache;

class Store {
 public:
  Store(const Executor& executor, engine::HelperClient& helper, records::Records& records,
        std::shared_ptr<Bucket> bucket = nullptr);
  ~Store();

  // Null without one.
  Bucket* bucket() const { return bucket_.get(); }
  // Fails if the bucket belongs to other records, but not if it is out of reach.
  Task<Result<>> Start();

  Snapshot Keep(slot::Shape shape, records::Saved saved = {});
  // A name for a snapshot that is about to be written.
  Snapshot Draft(slot::Shape shape, bool has_memory);
  // The same for an image, which takes the place of the shape's. Gives the file to fill.
  Task<Result<std::pair<Snapshot, UniqueFd>>> DraftImage(slot::Shape shape);

  // Makes a snapshot that has been written checkable and durable, unless it is, and notes its size.
  // With a bucket, it and its image are then there.
  Task<Result<>> Seal(Snapshot& snapshot);
  // Makes its image durable, and gives the size.
  Task<Result<int64_t>> SealImage(const Snapshot& snapshot);
  // Begins to put an image into the bucket, so that the first snapshot of it need not.
  void PublishImageSoon(const Snapshot& snapshot);
  // Puts all that the records refer to into the bucket.
  Task<Result<>> PublishAll();

  // Brings what this node lacks of a snapshot and its image from the bucket.
  Task<Result<>> Fetch(Snapshot snapshot);
  // Fetches a sealed snapshot. Fails with kConflict unless it can restore its memory, or else boot
  // its disk.
  Task<Result<>> Verify(const Snapshot& snapshot);

  // The names of those that this node has.
  Task<Result<std::vector<std::string>>> Kits();
  // Removes all that nothing refers to, such as old kits and what a crash left.
  Task<Result<>> Sweep();
  // Waits for removals.
  Task<> Drain() { return removals_.Join(); }

 private:
  friend Cache;

  // The lines of one of the helper's listings.
  Task<Result<std::vector<std::string>>> List(slot::Verb listing);
  Task<Result<int64_t>> Seal(std::string name);
  void Release(const std::string& name);
  Task<> Remove(std::string name, bool from_bucket = false);

  engine::HelperClient& helper_;
  records::Records& records_;
  std::map<std::string, size_t, std::less<>> holds_;
  std::set<std::string> unsealed_;  // Drafts, which cannot be in the bucket.
  std::shared_ptr<Bucket> bucket_;
  std::unique_ptr<Cache> cache_;  // Null without a bucket.
  TaskSet removals_;
};

}  // namespace berth::artifacts
