#pragma once

#include <functional>

#include "engine/helper_client.h"

namespace berth::launch {

// In bytes.
struct MemoryUse {
  int64_t held = 0;           // By all slots, less what the kernel can reclaim.
  int64_t spare_on_host = 0;  // What they could take besides, and leave the host enough.
};

Task<Result<std::function<MemoryUse()>>> OpenMemoryGauge(engine::HelperClient& helper);

}  // namespace berth::launch
