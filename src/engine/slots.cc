#include "engine/slots.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <boost/asio/ip/tcp.hpp>

#include "base/log.h"
#include "base/readable.h"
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
  handles_.resize(slot::kHandleCount);
}

void Machine::Destroy() {
  handles_[slot::kDisk] = {};  // Whoever lets go of it last waits while its blocks are freed.
  if (!std::exchange(destroyed_, true)) slots_.Destroy(number_);
}

bool Machine::exited() { return IsReadable(process_.native_handle()); }

Task<Result<http::Stream>> Machine::Dial(uint16_t port) {
  const Executor executor = slots_.executor_;
  UniqueFd fd = std::move(handles_[slot::kFirstSocket]);
  if (!fd) fd = std::move(CO_TRY(co_await Ask({Verb::kSocket})).descriptors.at(0));
  const asio::ip::tcp::endpoint guest(asio::ip::make_address(wire::kGuestAddress), port);
  Socket socket(executor, guest.protocol(), fd.Release());
  // Nothing refuses a handshake once the engine has gone, and TCP would repeat it for minutes.
  std::optional<Result<http::Stream>> connected;
  co_await Race(
      StoreIn(connected, WithTimeout(30s, "connecting", http::Connect(std::move(socket), guest))),
      WaitForExit());
  if (!connected) co_return Fail(Code::kBadGateway, "the engine has exited");
  co_return std::move(*connected);
}

Task<> Machine::WaitForExit() { co_await WaitUntilReadable(process_); }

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
    const auto placed = co_await Ask({Verb::kRearm});
    alarm_raised_ = !placed || !placed->bytes.empty();
  }
  std::ignore = read(fd, discarded.data(), discarded.size());
}

Result<UniqueFd> Machine::Trap(slot::Handle handle) const {
  return Own(fcntl(handles_[handle].get(), F_DUPFD_CLOEXEC, 0), "take a slot's traffic");
}

Task<bool> Machine::RanOutOfMemory() {
  const auto reply = co_await Ask({Verb::kAdopt});
  co_return reply && reply->bytes == "oom";
}

int64_t Machine::ResidentBytes() const {
  return slot::HeldBytes(handles_[slot::kMemoryUse].get(), handles_[slot::kMemoryStat].get());
}

int64_t Machine::DiskBytes() const {
  struct stat status{};
  fstat(handles_[slot::kDisk].get(), &status);
  return status.st_blocks * 512;
}

Task<Result<slot::Message>> Machine::Ask(slot::Request request) {
  // Its number may by now be another's.
  if (destroyed_) co_return Fail(Code::kBadGateway, "the engine has exited");
  request.slot = number_;
  co_return co_await slots_.helper_.Call(request);
}

Task<Result<>> Machine::Do(slot::Request request) {
  CO_TRY(co_await Ask(request));
  co_return Ok();
}

Task<Result<std::vector<slot::Shape>>> Slots::Install(slot::EngineKind engine) {
  const auto reply = CO_TRY(co_await helper_.Call({.verb = Verb::kInstall, .engine = engine}));
  const auto [kit, images] = Cut(reply.bytes, ' ');
  std::vector<slot::Shape> shapes;
  for (const auto image : Split(images, ' '))
    shapes.push_back({std::string(kit), std::string(image)});
  co_return shapes;
}

Task<Result<std::unique_ptr<Machine>>> Slots::Prepare(slot::Shape shape, std::string snapshot,
                                                      slot::Parts parts) {
  if (taken_.size() >= slot::kMaxSlot) co_return Fail(Code::kUnavailable, "every slot is in use");
  // In rotation, so that a uid rests as long as it can between two sandboxes.
  do {
    last_taken_ = last_taken_ % slot::kMaxSlot + 1;
  } while (!taken_.insert(last_taken_).second);
  const uint32_t number = last_taken_;
  auto made = co_await helper_.Call({.verb = Verb::kPrepare,
                                     .slot = number,
                                     .artifact = slot::Name(snapshot),
                                     .parts = parts,
                                     .kit = slot::Name(shape.kit),
                                     .image = slot::Name(shape.image),
                                     .size = shape.size});
  if (!made) {
    co_await TearDown(number);
    co_return Failure(made.error());
  }
  auto machine = std::make_unique<Machine>(*this, number, std::move(made->descriptors));
  machine->restored = made->bytes == "restored";
  co_return machine;
}

Task<Result<Adopted>> Slots::Adopt(std::set<uint32_t> wanted) {
  const std::string numbers = CO_TRY(co_await helper_.Call({Verb::kList})).bytes;
  std::map<uint32_t, slot::Message> handles;
  for (const auto text : Split(numbers, ' ')) {
    const uint32_t number = ParseNumber<uint32_t>(text).value_or(0);
    handles.try_emplace(number);
    if (!wanted.contains(number)) continue;
    handles[number] = CO_TRY(co_await helper_.Call({Verb::kAdopt, number}));
  }
  Adopted adopted;
  for (auto& [number, found] : handles) {
    taken_.insert(number);
    if (found.descriptors.empty()) {
      if (found.bytes == "oom") adopted.out_of_memory.insert(number);
      Destroy(number);
    } else {
      adopted.machines.push_back(
          std::make_unique<Machine>(*this, number, std::move(found.descriptors)));
    }
  }
  co_return adopted;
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
