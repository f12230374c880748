#include "artifacts/store.h"

#include "artifacts/bucket.h"
#include "artifacts/cache.h"
#include "base/log.h"
#include "base/random.h"

namespace berth::artifacts {

using slot::Verb;

namespace {

bool IsPortable(std::string_view name) {
  return name.starts_with(slot::kSnapshotPrefix) || name.starts_with(slot::kImagePrefix);
}

}  // namespace

Store::Store(const Executor& executor, engine::HelperClient& helper, records::Records& records,
             std::shared_ptr<Bucket> bucket)
    : helper_(helper), records_(records), bucket_(std::move(bucket)), removals_(executor) {
  if (bucket_) cache_ = std::make_unique<Cache>(executor, *this);
}

Store::~Store() = default;

Task<Result<>> Store::Start() {
  const Result<> claimed = bucket_ ? co_await bucket_->Claim() : Ok();
  const bool is_outage = !claimed && claimed.error().code == Code::kUnavailable &&
                         claimed.error().error_number != EACCES;
  co_return is_outage ? Ok() : claimed;
}

Snapshot Store::Keep(slot::Shape shape, records::Saved saved) {
  const std::array names = {shape.kit, shape.image, saved.artifact};
  for (const std::string& name : names) ++holds_[name];
  Hold hold(this, [this, names](void*) {
    for (const std::string& name : names) Release(name);
  });
  return {std::move(shape), std::move(saved), std::move(hold)};
}

Snapshot Store::Draft(slot::Shape shape, bool has_memory) {
  const std::string name = std::string(slot::kSnapshotPrefix) + RandomId(20);
  unsealed_.insert(name);
  return Keep(std::move(shape), {name, has_memory});
}

Task<Result<std::pair<Snapshot, UniqueFd>>> Store::DraftImage(slot::Shape shape) {
  shape.image = std::string(slot::kImagePrefix) + RandomId(20);
  Snapshot draft = Keep(shape);
  auto reply = CO_TRY(
      co_await helper_.Call({.verb = Verb::kCreateImage, .artifact = slot::Name(shape.image)}));
  co_return std::pair(std::move(draft), std::move(reply.descriptors.at(0)));
}

void Store::Release(const std::string& name) {
  if (--holds_[name] > 0) return;
  holds_.erase(name);
  const bool sealed = unsealed_.erase(name) == 0;
  if (!IsPortable(name)) return;
  if (!records_.RefersTo(name).value_or(true)) {
    // Another node may hold an image with no record of it yet, so only a sweep deletes one.
    removals_.Spawn(Remove(name, cache_ && sealed && name.starts_with(slot::kSnapshotPrefix)));
  } else if (cache_) {
    cache_->TrimSoon();
  }
}

Task<Result<int64_t>> Store::Seal(std::string name) {
  const slot::Request request{.verb = Verb::kSeal, .artifact = slot::Name(name)};
  co_return ParseNumber<int64_t>(CO_TRY(co_await helper_.Call(request)).bytes).value_or(0);
}

Task<Result<>> Store::Seal(Snapshot& snapshot) {
  if (snapshot.saved.stored_bytes == 0) {
    snapshot.saved.stored_bytes = CO_TRY(co_await Seal(snapshot.saved.artifact));
  }
  unsealed_.erase(snapshot.saved.artifact);
  if (!cache_) co_return Ok();
  CO_TRY(co_await cache_->Publish(snapshot.shape.image));
  co_return co_await cache_->Publish(snapshot.saved.artifact);
}

Task<Result<int64_t>> Store::SealImage(const Snapshot& snapshot) {
  const int64_t bytes = CO_TRY(co_await Seal(snapshot.shape.image));
  if (cache_) CO_TRY(co_await cache_->Publish(snapshot.shape.image));
  co_return bytes;
}

void Store::PublishImageSoon(const Snapshot& snapshot) {
  if (cache_) cache_->PublishSoon(snapshot.shape.image);
}

Task<Result<>> Store::PublishAll() {
  for (const std::string& name : CO_TRY(records_.ArtifactsInUse())) {
    if (cache_ && IsPortable(name)) CO_TRY(co_await cache_->Publish(name));
  }
  co_return Ok();
}

Task<Result<>> Store::Fetch(Snapshot snapshot) {
  for (const std::string& name : {snapshot.shape.image, snapshot.saved.artifact}) {
    if (cache_ && IsPortable(name)) CO_TRY(co_await cache_->Fetch(name));
  }
  co_return Ok();
}

Task<Result<>> Store::Verify(const Snapshot& snapshot) {
  CO_TRY(co_await Fetch(snapshot));
  const bool memory = snapshot.saved.has_memory;
  CO_TRY(co_await helper_.Call({.verb = Verb::kVerify,
                                .artifact = slot::Name(snapshot.saved.artifact),
                                .parts = {.memory = memory, .disk = !memory}}));
  co_return Ok();
}

Task<Result<std::vector<std::string>>> Store::List(Verb listing) {
  const auto reply = CO_TRY(co_await helper_.Call({listing}));
  const std::string text = CO_TRY(ReadFrom(reply.descriptors.at(0).get()));
  const auto lines = Split(text, '\n');
  co_return std::vector<std::string>(lines.begin(), lines.end());
}

Task<Result<std::vector<std::string>>> Store::Kits() {
  auto names = CO_TRY(co_await List(Verb::kListArtifacts));
  std::erase_if(names, [](const std::string& name) { return !name.starts_with(slot::kKitPrefix); });
  co_return names;
}

Task<Result<>> Store::Sweep() {
  auto garbage = CO_TRY(co_await List(Verb::kListArtifacts));
  const auto in_use = CO_TRY(records_.ArtifactsInUse());
  const std::set<std::string_view> needed(in_use.begin(), in_use.end());
  std::erase_if(garbage, [&](const std::string& name) {
    return needed.contains(name) || holds_.contains(name);
  });
  for (const std::string& name : garbage) co_await Remove(name);
  co_return cache_ ? co_await cache_->Sweep(needed) : Ok();
}

Task<> Store::Remove(std::string name, bool from_bucket) {
  // A power cut must not bring back a record of it. Without a bucket it goes even so, since a full
  // disk may be what failed.
  if (!co_await records_.Sync() && cache_) co_return;
  const auto removed = co_await helper_.Call({.verb = Verb::kRemove, .artifact = slot::Name(name)});
  if (!removed) LogError("cannot remove {}: {}", name, removed.error().message);
  if (from_bucket && !holds_.contains(name) && !records_.RefersTo(name).value_or(true))
    LogFailure(co_await cache_->Delete(name));
}

}  // namespace berth::artifacts
