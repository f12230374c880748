#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace berth::cli {

// Runs a command in a new sandbox of the server that the E2B_* variables name, passes its output
// on, kills the sandbox, and returns the command's exit code. A single word is a line for bash.
Result<int> RunInNewSandbox(const std::vector<std::string>& command);

}  // namespace berth::cli
