// What PID 1 must do differently on gVisor and on Linux to keep commands within the sandbox's size.
#pragma once

#include <cstdint>
#include <memory>

#include "base/async.h"

namespace berth::guest {

class Kernel {
 public:
  virtual ~Kernel() = default;

  // Fails if there is no room for another command. Gives an open `cgroup.procs` to join, or -1.
  virtual Result<int> AdmitCommand() = 0;

  // How much more users' processes may hold. It is quick, and stays at zero past the limit.
  virtual uint64_t FreeBytes() = 0;
  // How far past the limit they are.
  virtual int64_t ExcessBytes() = 0;
  // Returns when memory runs short, if the kernel can tell. On gVisor only the host can.
  virtual Task<> WaitForPressure() = 0;
  // Gives the host back the cached files, if the host cannot take them by itself.
  virtual void DropCaches() = 0;
  // Fails the connections out of a guest that has been restored, which would otherwise wait for
  // ever.
  virtual void CutConnections() = 0;
};

Result<std::unique_ptr<Kernel>> SetUpGvisor();
Result<std::unique_ptr<Kernel>> SetUpLinux();

}  // namespace berth::guest
