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
  const bool made_here =
      name.starts_with(slot::kSnapshotPrefix) || name.starts_with(slot::kImagePrefix);
  if (made_here && !records_.RefersTo(name).value_or(true)) removals_.Spawn(Remove(name));
}

Task<Result<int64_t>> Store::Seal(std::string name) {
  const slot::Request request{.verb = Verb::kSeal, .artifact = slot::Name(name)};
  co_return ParseNumber<int64_t>(CO_TRY(co_await helper_.Call(request)).bytes).value_or(0);
}

Task<Result<>> Store::Seal(Snapshot& snapshot) {
  if (snapshot.saved.stored_bytes == 0) {
    snapshot.saved.stored_bytes = CO_TRY(co_await Seal(snapshot.saved.artifact));
  }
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
