#include "launch/memory_gauge.h"

#include "base/meminfo.h"

namespace berth::launch {

Task<Result<std::function<MemoryUse()>>> OpenMemoryGauge(engine::HelperClient& helper) {
  const auto files = std::make_shared<std::vector<UniqueFd>>(
      CO_TRY(co_await helper.Call({slot::Verb::kGauges})).descriptors);
  co_return [files] {
    const MemoryInfo host =
        MemoryInfo::Parse(ReadFrom(files->at(2).get()).value_or("")).value_or(MemoryInfo());
    return MemoryUse{slot::HeldBytes(files->at(0).get(), files->at(1).get()),
                     host.available_bytes - host.total_bytes / 10};
  };
}

}  // namespace berth::launch
