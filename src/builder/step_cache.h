// The stages that builds have reached, each under all that led to it.
#pragma once

#include "artifacts/store.h"

namespace berth::builder {

class StepCache {
 public:
  StepCache(records::Records& records, artifacts::Store& store, int64_t max_bytes)
      : records_(records), store_(store), max_bytes_(max_bytes) {}

  // No key of one tenant is ever another's. Only the disk's size counts, of the stage's sizes.
  static std::string Key(std::string_view tenant, const records::Stage& from,
                         const json::array& step);

  Result<std::optional<records::CachedStage>> Find(std::string_view key) {
    return records_.templates().FindCached(key);
  }
  Result<> Put(const records::CachedStage& entry);
  Result<> Delete(std::string_view key);
  // Deletes the longest unused, until the rest fit.
  Result<> Trim();

 private:
  records::Records& records_;
  artifacts::Store& store_;
  int64_t max_bytes_;
};

}  // namespace berth::builder
