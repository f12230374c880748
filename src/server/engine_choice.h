// Which engine a server uses.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/async.h"
#include "base/fd.h"

namespace berth::server {

inline constexpr std::string_view kAuto = "auto";
inline constexpr std::string_view kFirecracker = "firecracker";
inline constexpr std::string_view kGvisor = "gvisor";

// Fails if KVM plainly cannot boot a guest here. Success proves nothing: only a guest's answer
// does.
Result<> CheckKvm(std::string_view cpuinfo, const fs::path& device);

struct EngineChoice {
  std::string engine;
  std::string reason;
};

// Boots a guest on the named engine.
using TryEngine = std::function<Task<Result<>>(std::string_view engine)>;

// `kept` is the data folder's engine, or empty. Only a first, automatic choice falls back to
// gVisor.
Task<Result<EngineChoice>> ChooseEngine(std::string wanted, std::string kept, Result<> kvm,
                                        TryEngine try_engine);

}  // namespace berth::server
