#pragma once

#include <string>

#include "base/time.h"
#include "slot/shape.h"
#include "wire/guest.h"

namespace berth::launch {

// What sandboxes are cloned from.
struct Template {
  std::string id;
  std::string build_id;
  Time built_at;
  slot::Size size;
  slot::Size max_size;
  std::string user;
  wire::Setup setup;
  // Runs before the snapshot. What it reads is then cached in memory that clones share.
  std::string warm_up = "/bin/true";
};

}  // namespace berth::launch
