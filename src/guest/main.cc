// berth-guest: runs commands and moves files for E2B's SDKs, inside a sandbox.

#include <malloc.h>
#include <termios.h>

#include "guest/init/machine.h"
#include "guest/process/launch.h"
#include "guest/service.h"

namespace berth::guest {
namespace {

constexpr std::string_view kUsage =
    "usage: berth-guest --init                   as PID 1 under gVisor\n"
    "       berth-guest --boot                   as PID 1 of a virtual machine\n"
    "       berth-guest --listen 127.0.0.1:PORT  as an ordinary process\n";

// Left alone, malloc raises these after each large block, and then keeps what it could give back.
void TuneAllocator() {
  mallopt(M_MMAP_THRESHOLD, 512 * 1024);
  mallopt(M_TRIM_THRESHOLD, 1024 * 1024);
}

Result<> Serve(UniqueFd listener, const Service::Options& options,
               std::function<bool(const http::Endpoint&)> admit) {
  asio::io_context loop(/*concurrency_hint=*/1);
  const auto processes = TRY(ProcessTable::Create(loop.get_executor()));
  Service service(loop.get_executor(), *processes, options);
  Run(loop, http::Serve(std::move(listener), std::bind_front(&Service::Handle, &service),
                        {.admit = std::move(admit)}));
  return {};
}

Result<> ServeAsInit(bool boot) {
  const auto kernel = TRY(BecomeInit(boot));
  return Serve(TRY(ListenToHost()), {.init = kernel.get()}, IsHost);
}

Result<> ServeAsProcess(std::string_view address) {
  const http::Endpoint endpoint = TRY(http::ParseEndpoint(address));
  if (!endpoint.address().is_loopback()) {
    return Fail(Code::kInvalidArgument,
                "--listen takes only a loopback address, since any caller may run commands");
  }
  UniqueFd listener = TRY(http::Listen(endpoint));
  const auto host = address.substr(0, address.rfind(':'));
  const uint16_t port = http::LocalEndpoint(listener.get()).port();
  TRY(WriteAll(STDOUT_FILENO, fmt::format("{}:{}\n", host, port)));
  return Serve(std::move(listener), {}, {});
}

int Main(const std::vector<std::string_view>& arguments) {
  const bool boot = arguments.size() == 1 && arguments[0] == "--boot";
  const bool as_init = boot || (arguments.size() == 1 && arguments[0] == "--init");
  if (!as_init && (arguments.size() != 2 || arguments[0] != "--listen")) {
    fmt::print(stderr, kUsage);
    return 2;
  }
  TuneAllocator();
  PrepareToLaunch();
  const Result<> served = as_init ? ServeAsInit(boot) : ServeAsProcess(arguments[1]);
  if (!served) fmt::print(stderr, "berth-guest: {}\n", served.error().message);
  if (boot) tcdrain(STDERR_FILENO);  // The panic at PID 1's exit would cut the message short.
  return served ? 0 : 1;
}

}  // namespace
}  // namespace berth::guest

int main(int argc, char** argv) { return berth::guest::Main({argv + 1, argv + argc}); }
