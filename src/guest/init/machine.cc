#include "guest/init/machine.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <csignal>

#include "guest/init/boot.h"

namespace berth::guest {
namespace {

constexpr std::string_view kLinkName = "eth0";
constexpr rlim_t kOpenFiles = 65536;
constexpr auto kClockTolerance = 50ms;

void StepClock(std::chrono::nanoseconds unix_time) {
  const auto error = unix_time - std::chrono::system_clock::now().time_since_epoch();
  if (std::chrono::abs(error) <= kClockTolerance) return;
  const timespec time = {unix_time / 1s, (unix_time % 1s).count()};
  clock_settime(CLOCK_REALTIME, &time);
}

void Reseed(std::string_view entropy) {
  // A rand_pool_info, with room for its flexible array.
  struct {
    int bits;
    int size;
    std::array<char, 256> bytes;
  } pool{};
  pool.size = static_cast<int>(entropy.copy(pool.bytes.data(), pool.bytes.size()));
  pool.bits = pool.size * 4;  // It is text.
  // Opened by the template, so that no clone has to.
  static const auto device = Open("/dev/urandom", O_WRONLY);
  if (device && ioctl(device->get(), RNDADDENTROPY, &pool) == 0) {
    ioctl(device->get(), RNDRESEEDCRNG);
  }
}

}  // namespace

Result<std::unique_ptr<Kernel>> BecomeInit(bool boot) {
  if (getpid() != 1) return Fail(Code::kInvalidArgument, "this is only for a sandbox's PID 1");
  if (boot) TRY(BootMachine());
  // A stray `kill 1` must not end the sandbox.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);

  const rlimit files = {kOpenFiles, kOpenFiles};
  TRY(Check(setrlimit(RLIMIT_NOFILE, &files), "set the limit on open files"));
  const rlimit core = {0, RLIM_INFINITY};
  TRY(Check(setrlimit(RLIMIT_CORE, &core), "turn core dumps off"));
  return boot ? SetUpLinux() : SetUpGvisor();
}

Result<UniqueFd> ListenToHost() {
  return http::Listen({asio::ip::make_address(wire::kGuestAddress), wire::kGuestPort}, kLinkName);
}

bool IsHost(const http::Endpoint& peer) {
  return peer.address() == asio::ip::make_address(wire::kHostAddress);
}

void Refresh(const wire::Init& init) {
  if (init.unix_time_ns > 0) StepClock(std::chrono::nanoseconds(init.unix_time_ns));
  if (!init.entropy.empty()) Reseed(init.entropy);
}

}  // namespace berth::guest
