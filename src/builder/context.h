// What the parts of a build share.
#pragma once

#include "builder/build_log.h"
#include "builder/step_cache.h"
#include "builder/uploads.h"
#include "builder/web.h"
#include "templates/library.h"

namespace berth::builder {

using artifacts::Snapshot;
using templates::Workshop;

struct Settings {
  size_t builds_at_once = 2;
  int64_t max_image_mib = 32 * 1024;
  int64_t cache_mib = 20 * 1024;

  int64_t max_image_bytes() const { return max_image_mib << 20; }
  int64_t cache_bytes() const { return cache_mib << 20; }
};

// One for the server.
struct Services {
  sandbox::Host& host;
  templates::Library& library;
  Settings settings;
  Mirrors mirrors;
  Uploads uploads;
  StepCache cache;
};

// One for each build.
struct Context {
  // Waits for as long as the host is short of memory.
  Task<Result<std::unique_ptr<Workshop>>> OpenWorkshop(Snapshot origin, Workshop::Network network) {
    while (true) {
      auto shop = co_await Workshop::Open(services.host, tenant, origin, network, interrupt);
      if (shop || shop.error().code != Code::kResourceExhausted) co_return shop;
      co_await Sleep(1s);
    }
  }

  Services& services;
  std::string tenant;
  BuildLog log;
  templates::Interrupt interrupt;
};

}  // namespace berth::builder
