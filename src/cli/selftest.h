#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace berth::cli {

// Becomes the Python package selftest/, in namespaces of its own. It returns only if that fails.
Result<int> Selftest(const std::vector<std::string>& options);

}  // namespace berth::cli
