#pragma once

#include "base/fd.h"

namespace berth::cli {

// Sends the server an image's archive, for builds to find under `name`. No file means stdin.
Result<int> LoadImage(const std::string& name, const fs::path& file);

}  // namespace berth::cli
