#include "engine/slots.h"

#include <fcntl.h>
#include <poll.h>

#include <boost/asio/ip/tcp.hpp>

#include "base/log.h"
#include "http/client.h"
#include "wire/guest.h"

namespace berth::engine {

using slot::Verb;

Machine::Machine(Slots& slots, uint32_t number, std::vector<UniqueFd> handles)
    : slots_(slots),
      number_(number),
      handles_(std::move(handles)),
      process_(slots.executor_, handles_.at(slot::kProcess).Release()),
      memory_events_(slots.executor_, handles_.at(slot::kMemoryEvents).Release()) {
  handles_.resize(slot::kControl + 1);
}

void Machine::Destroy() {
  if (!std::exchange(destroyed_, true)) slots_.Destroy(number_);
}

bool Machine::exited() {
  pollfd process{.fd = process_.native_handle(), .events = POLLIN};
  return poll(&process, 1, 0) > 0;
}

Task<Result<Socket>> Machine::Dial(uint16_t port) {
  const Executor executor = slots_.executor_;
  UniqueFd fd = std::move(handles_[slot::kFirstSocket]);
  if (!fd)
    fd =
        std::move(CO_TRY(co_await slots_.helper_.Call({Verb::kSocket, number_})).descriptors.at(0));
  const asio::ip::tcp::endpoint guest(asio::ip::make_address(wire::kGuestAddress), port);
  Socket socket(executor, guest.protocol(), fd.Release());
  // Nothing refuses a handshake once the engine has gone, and TCP would repeat it for minutes.
  std::optional<Result<Socket>> connected;
  co_await Race(
      StoreIn(connected, WithTimeout(30s, "connecting", http::Connect(std::move(socket), guest))),
      WaitForExit());
  if (!connected) co_return Fail(Code::kBadGateway, "the engine has exited");
  co_return std::move(*connected);
}

Task<> Machine::WaitForExit() { co_await process_.async_wait(Descriptor::wait_read, kAwait); }

Task<> Machine::WaitForMemoryPressure() {
  // cgroup v1 gives an eventfd. v2 gives a file, which raises an exception until it is read again.
  const int fd = memory_events_.native_handle();
  std::array<char, 256> discarded;
  const bool is_file = pread(fd, discarded.data(), discarded.size(), 0) > 0;
  const auto signal = [&]() -> Task<> {
    co_await memory_events_.async_wait(is_file ? Descriptor::wait_error : Descriptor::wait_read,
                                       kAwait);
  };
  for (bool signalled = false; !signalled;) {
    signalled = co_await Race(signal(), alarm_raised_ ? Sleep(1s) : Forever());
    if (!is_file) break;
    const auto placed = co_await slots_.helper_.Call({Verb::kRearm, number_});
    alarm_raised_ = !placed || !placed->bytes.empty();
  }
  std::ignore = read(fd, discarded.data(), discarded.size());
}

Task<Result<>> Machine::Ask(Verb verb, std::string name, slot::Size size) {
  CO_TRY(co_await slots_.helper_.Call({verb, number_, slot::Name(name), size}));
  co_return Ok();
}

Result<UniqueFd> Machine::Control() const {
  return Own(fcntl(handles_[slot::kControl].get(), F_DUPFD_CLOEXEC, 0), "reach the engine's API");
}

Task<Result<>> Slots::Install(slot::EngineKind engine) {
  CO_TRY(co_await helper_.Call({.verb = Verb::kInstall, .engine = engine}));
  co_return Ok();
}

Task<Result<std::unique_ptr<Machine>>> Slots::Prepare(std::string image, slot::Size size) {
  if (taken_.size() >= slot::kMaxSlot) co_return Fail(Code::kUnavailable, "every slot is in use");
  // In rotation, so that a uid rests as long as it can between two sandboxes.
  do {
    last_taken_ = last_taken_ % slot::kMaxSlot + 1;
  } while (!taken_.insert(last_taken_).second);
  const uint32_t number = last_taken_;
  auto made = co_await helper_.Call({Verb::kPrepare, number, slot::Name(image), size});
  if (!made) {
    co_await TearDown(number);
    co_return Failure(made.error());
  }
  co_return std::make_unique<Machine>(*this, number, std::move(made->descriptors));
}

Task<Result<std::vector<std::unique_ptr<Machine>>>> Slots::Adopt(std::set<uint32_t> wanted) {
  const std::string numbers = CO_TRY(co_await helper_.Call({Verb::kList})).bytes;
  std::map<uint32_t, std::vector<UniqueFd>> handles;
  for (const auto text : Split(numbers, ' ')) {
    const uint32_t number = ParseNumber<uint32_t>(text).value_or(0);
    handles.try_emplace(number);
    if (!wanted.contains(number)) continue;
    handles[number] = CO_TRY(co_await helper_.Call({Verb::kAdopt, number})).descriptors;
  }
  std::vector<std::unique_ptr<Machine>> machines;
  for (auto& [number, found] : handles) {
    taken_.insert(number);
    if (found.empty()) {
      Destroy(number);
    } else {
      machines.push_back(std::make_unique<Machine>(*this, number, std::move(found)));
    }
  }
  co_return machines;
}

Task<bool> Slots::Drain() {
  co_await teardowns_.Join();
  co_return !teardown_failed_;
}

Task<> Slots::TearDown(uint32_t number) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto destroyed = co_await helper_.Call({Verb::kDestroy, number});
    if (destroyed) {
      taken_.erase(number);
      co_return;
    }
    LogError("cannot remove slot {}: {}", number, destroyed.error().message);
    co_await Sleep(1s);
  }
  teardown_failed_ = true;  // The number stays taken. The next start tries again.
}

}  // namespace berth::engine
