// Builds the server's objects and runs them. Both entry points need root.
#pragma once

#include <string>

#include "base/fd.h"
#include "fleet/pool.h"

namespace berth::server {

struct Settings {
  fs::path data_folder = "/var/lib/berth";
  std::string listen = "127.0.0.1:7860";
  std::string engine = "auto";
  engine::HelperOptions helper;
  int start_seconds = 30;
  slot::Size base_size{.vcpus = 2, .memory_mib = 512, .disk_mib = 10 * 1024};
  fleet::PoolLimits pool = DefaultPoolLimits();

  static fleet::PoolLimits DefaultPoolLimits();
};

// Serves until SIGTERM or SIGINT.
Result<> Serve(const Settings& settings);

// With the server stopped, ends its sandboxes and removes what they left on the host.
Result<> Prune(const fs::path& data_folder);

}  // namespace berth::server
