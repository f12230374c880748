#include "helper/sentry.h"

#include <sys/socket.h>

#include "helper/recipe.h"

namespace berth::helper {

Result<Sentry> Sentry::Open(const Slot& slot) {
  UniqueFd socket = TRY(Connect(ControlSocket(slot)));
  const timeval limit{.tv_sec = 1800};
  TRY(Check(setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit),
            "set a limit"));
  return Sentry(std::move(socket));
}

Result<> Sentry::Send(std::string_view method, json::object argument,
                      std::span<const int> descriptors) {
  const json::object call = {{"method", fmt::format("containerManager.{}", method)},
                             {"arg", std::move(argument)}};
  TRY(slot::Send(socket_.get(), Serialize(call), descriptors));
  return Check(shutdown(socket_.get(), SHUT_WR), "call gVisor");  // So its reply ends in a close.
}

// The sentry may be compromised, so its reply is cut short and is not parsed.
Result<> Sentry::Await() {
  std::string reply(1000, '\0');
  const ssize_t size = recv(socket_.get(), reply.data(), reply.size(), MSG_WAITALL);
  TRY(Check(size, "wait for gVisor"));
  reply.resize(size);
  if (reply.starts_with(R"({"success":true)")) return {};
  return Fail(Code::kInternal, "gVisor failed: {}", reply.empty() ? "it has exited" : reply);
}

}  // namespace berth::helper
