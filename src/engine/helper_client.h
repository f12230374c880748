// The server's end of berth-helper.
#pragma once

#include "base/async.h"
#include "slot/protocol.h"

namespace berth::engine {

struct HelperOptions {
  fs::path programs = fs::read_symlink("/proc/self/exe").parent_path();
  fs::path runsc;        // Empty for the one among the programs.
  fs::path firecracker;  // Likewise.
  bool allow_no_seccomp = false;
};

class HelperClient {
 public:
  // Needs root.
  static Result<HelperClient> Start(const fs::path& data_folder, const HelperOptions& options);

  // Calls run side by side.
  Task<Result<slot::Message>> Call(slot::Request request);
  Task<> WaitForExit();
  // Blocks until the helper has tidied up and gone.
  void Stop();

 private:
  HelperClient(pid_t pid, UniqueFd socket) : pid_(pid), socket_(std::move(socket)) {}

  pid_t pid_;
  UniqueFd socket_;  // Blocking: in a burst, sending waits for the helper to catch up.
};

}  // namespace berth::engine
