// A template's start and ready commands, and before them the code interpreter's.
#pragma once

#include "launch/guest.h"

namespace berth::launch {

struct Patience {
  std::chrono::seconds limit{};          // For the ready command to succeed.
  std::chrono::seconds without_check{};  // The wait if there is only a start command.
};

// Leaves the start command running. `output` gets what it prints meanwhile, and what a ready
// command that never succeeded printed last.
Task<Result<>> StartServices(Guest& guest, records::Runtime runtime, Patience patience,
                             std::function<void(std::string_view)> output);

}  // namespace berth::launch
