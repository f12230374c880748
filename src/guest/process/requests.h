// Reading the fields of `process.Process`'s requests.
#pragma once

#include "base/json.h"
#include "guest/process/launch.h"
#include "guest/process/table.h"
#include "guest/sandbox.h"

namespace berth::guest {

// The `process` of a Start request.
Result<Program> ParseProgram(const json::object& config, const Caller& caller,
                             const Sandbox& sandbox);
Result<winsize> ParseSize(const json::object& pty);
// The `process` of any other message.
Result<Selector> ParseSelector(const json::object& message);
// The bytes of a message's `input`, which must be of the kind that the process takes.
Result<std::string> ParseInput(const Process& process, const json::object& message);
Result<int> ParseSignal(const json::value& signal);

}  // namespace berth::guest
