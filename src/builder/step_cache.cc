#include "builder/step_cache.h"

#include <set>

#include "base/random.h"
#include "crypto/digest.h"

namespace berth::builder {
namespace {

using records::CachedStage;

constexpr size_t kMaxEntries = 10'000;

}  // namespace

std::string StepCache::Key(std::string_view tenant, const records::Stage& from,
                           const json::array& step) {
  return Hex(Sha256(
      Serialize(json::array{tenant, from.shape.image, from.saved.artifact, from.shape.size.disk_mib,
                            ToJson(from.envs), ToJson(from.runtime), step})));
}

Result<> StepCache::Put(const CachedStage& entry) {
  const auto old = TRY(records_.templates().FindCached(entry.key));
  const artifacts::Hold last_use =
      old ? store_.Keep(old->stage.shape, old->stage.saved).hold : nullptr;
  return records_.templates().PutCached(entry);
}

Result<> StepCache::Delete(std::string_view key) {
  const auto old = TRY(records_.templates().FindCached(key));
  if (!old) return {};
  const artifacts::Snapshot last_use = store_.Keep(old->stage.shape, old->stage.saved);
  return records_.templates().DeleteCached(key);
}

Result<> StepCache::Trim() {
  std::set<std::string> counted;
  int64_t bytes = 0;
  size_t entries = 0;
  for (const CachedStage& entry : TRY(records_.templates().AllCached())) {
    if (counted.insert(entry.stage.shape.image).second) bytes += entry.stage.image_bytes;
    if (counted.insert(entry.stage.saved.artifact).second) bytes += entry.stage.saved.stored_bytes;
    if (bytes >= max_bytes_ || ++entries > kMaxEntries) TRY(Delete(entry.key));
  }
  return {};
}

}  // namespace berth::builder
