#include "engine/helper_client.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/readable.h"
#include "base/spawn.h"

namespace berth::engine {
namespace {

Result<std::pair<UniqueFd, UniqueFd>> SocketPair() {
  std::array<int, 2> ends{};
  TRY(Check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair"));
  return std::pair(UniqueFd(ends[0]), UniqueFd(ends[1]));
}

}  // namespace

Result<HelperClient> HelperClient::Start(const fs::path& data_folder,
                                         const HelperOptions& options) {
  auto [ours, theirs] = TRY(SocketPair());
  const UniqueFd null = TRY(Open("/dev/null", O_RDWR));
  const auto absolute = [](const fs::path& path) {
    return path.empty() ? path : fs::absolute(path);
  };
  const pid_t pid =
      TRY(Spawn({.arguments = {options.programs / "berth-helper", data_folder,
                               absolute(options.runsc), absolute(options.firecracker),
                               options.allow_no_seccomp ? "allow-no-seccomp" : "require-seccomp"},
                 .descriptors = {null.get(), null.get(), STDERR_FILENO, theirs.get()}}));
  return HelperClient(pid, std::move(ours));
}

Task<Result<slot::Message>> HelperClient::Call(slot::Request request) {
  auto [ours, theirs] = CO_TRY(SocketPair());
  CO_TRY(slot::Send(socket_.get(), {reinterpret_cast<const char*>(&request), sizeof request},
                    std::array{theirs.get()}));
  theirs = UniqueFd();
  Descriptor reply(co_await asio::this_coro::executor, ours.Release());
  if (!co_await WaitUntilReadable(reply)) co_return Fail(Code::kCanceled, "the call was cancelled");
  co_return slot::ReceiveReply(reply.native_handle());
}

Task<> HelperClient::WaitForExit() {
  Descriptor process(co_await asio::this_coro::executor, OpenProcess(pid_).value().Release());
  co_await WaitUntilReadable(process);
}

void HelperClient::Stop() {
  shutdown(socket_.get(), SHUT_RDWR);
  Succeeds(pid_);
}

}  // namespace berth::engine
