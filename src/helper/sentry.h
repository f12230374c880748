// The control socket of gVisor's kernel, which runsc's own commands use. Calling it directly saves
// starting runsc four times for each pause.
#pragma once

#include <span>

#include "base/json.h"
#include "helper/host.h"

namespace berth::helper {

class Sentry {
 public:
  static Result<Sentry> Open(const Slot& slot);

  Result<> Send(std::string_view method, json::object argument = {},
                std::span<const int> descriptors = {});
  // The outcome of what was sent.
  Result<> Await();

  Result<> Call(std::string_view method, json::object argument = {},
                std::span<const int> descriptors = {}) {
    TRY(Send(method, std::move(argument), descriptors));
    return Await();
  }

 private:
  explicit Sentry(UniqueFd socket) : socket_(std::move(socket)) {}

  UniqueFd socket_;
};

}  // namespace berth::helper
