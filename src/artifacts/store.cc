#include "artifacts/store.h"

#include <set>

#include "base/log.h"
#include "base/random.h"

namespace berth::artifacts {

using slot::Verb;

Snapshot Store::Keep(slot::Shape shape, records::Saved saved) {
  const std::array names = {shape.kit, shape.image, saved.artifact};
  for (const std::string& name : names) ++holds_[name];
  Hold hold(this, [this, names](void*) {
    for (const std::string& name : names) Release(name);
  });
  return {std::move(shape), std::move(saved), std::move(hold)};
}

Snapshot Store::Draft(slot::Shape shape, bool has_memory) {
  return Keep(std::move(shape), {std::string(slot::kSnapshotPrefix) + RandomId(20), has_memory});
}

void Store::Release(const std::string& name) {
  if (--holds_[name] > 0) return;
  holds_.erase(name);
  if (name.starts_with(slot::kSnapshotPrefix) && !records_.RefersTo(name).value_or(true)) {
    removals_.Spawn(Remove(name));
  }
}

Task<Result<>> Store::Seal(Snapshot& snapshot) {
  const slot::Request request{.verb = Verb::kSeal, .artifact = slot::Name(snapshot.saved.artifact)};
  const std::string bytes = CO_TRY(co_await helper_.Call(request)).bytes;
  snapshot.saved.stored_bytes = ParseNumber<int64_t>(bytes).value_or(0);
  co_return Ok();
}

Task<Result<>> Store::Verify(const Snapshot& snapshot) {
  const bool memory = snapshot.saved.has_memory;
  CO_TRY(co_await helper_.Call({.verb = Verb::kVerify,
                                .artifact = slot::Name(snapshot.saved.artifact),
                                .parts = {.memory = memory, .disk = !memory}}));
  co_return Ok();
}

Task<Result<>> Store::Sweep() {
  const auto listing = CO_TRY(co_await helper_.Call({Verb::kListArtifacts}));
  const std::string names = CO_TRY(ReadFrom(listing.descriptors.at(0).get()));
  const auto in_use = CO_TRY(records_.ArtifactsInUse());
  const std::set<std::string_view> needed(in_use.begin(), in_use.end());
  std::vector<std::string> garbage;
  for (const auto name : Split(names, '\n')) {
    if (!needed.contains(name) && !holds_.contains(name)) garbage.emplace_back(name);
  }
  for (const std::string& name : garbage) co_await Remove(name);
  co_return Ok();
}

Task<> Store::Remove(std::string name) {
  // A power cut must not bring back a record of it.
  std::ignore = co_await records_.Sync();
  const auto removed = co_await helper_.Call({.verb = Verb::kRemove, .artifact = slot::Name(name)});
  if (!removed) LogError("cannot remove {}: {}", name, removed.error().message);
}

}  // namespace berth::artifacts
