#pragma once

#include <string>

#include "base/time.h"
#include "slot/protocol.h"

namespace berth::sandbox {

// What sandboxes are cloned from. Its id also names its image and its snapshot.
struct Template {
  std::string id;
  std::string build_id;
  Time built_at;
  slot::Size size;
  std::string user;
  // Runs before the snapshot. What it reads is then cached in memory that clones share.
  std::string warm_up = "/bin/true";
};

}  // namespace berth::sandbox
