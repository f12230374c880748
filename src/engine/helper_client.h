// The server's end of berth-helper.
#pragma once

#include "base/async.h"
#include "slot/protocol.h"

namespace berth::engine {

class HelperClient {
 public:
  // Needs root. `engine` is empty for a helper that only destroys slots.
  static Result<HelperClient> Start(const fs::path& data_folder, const std::string& engine,
                                    const fs::path& engine_binary);

  // Calls run side by side. `descriptor`, if not -1, goes with the request.
  Task<Result<slot::Message>> Call(slot::Request request, int descriptor = -1);
  Task<> WaitForExit();
  // Blocks until the helper has tidied up and gone.
  void Stop();

 private:
  HelperClient(pid_t pid, UniqueFd socket) : pid_(pid), socket_(std::move(socket)) {}

  pid_t pid_;
  UniqueFd socket_;
};

}  // namespace berth::engine
