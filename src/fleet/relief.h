// Keeping the sandboxes within the memory budget without killing any.
#pragma once

#include <span>

#include "fleet/fleet.h"

namespace berth::fleet {

// A running sandbox that could go to disk.
struct Candidate {
  std::shared_ptr<sandbox::Sandbox> sandbox;
  int64_t bytes = 0;
  Time active;
  bool busy = false;    // It is working, or was a moment ago.
  bool in_use = false;  // It has requests open, which parking would cut.
};

struct Pressure {
  int64_t used = 0;
  int64_t wanted = 0;  // By sandboxes that wait to wake.
  int64_t budget = 0;
  int64_t promised = 0;  // Part of `used`, which may count it twice as the guest takes it up.
};

// The longest idle go first. Busy ones go only if the rest leave the host in danger, and never all.
std::vector<Candidate> ChooseToPark(std::vector<Candidate> candidates, Pressure pressure);

// Watches the memory, more closely the less is left. Never returns.
Task<> RelieveMemory(sandbox::Host& host, engine::Slots& slots);

}  // namespace berth::fleet
