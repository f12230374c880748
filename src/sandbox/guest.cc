#include "sandbox/guest.h"

#include "base/random.h"
#include "wire/connect.h"
#include "wire/guest.h"

namespace berth::sandbox {
namespace {

constexpr auto kStartLimit = 60s;
constexpr auto kCallLimit = 30s;

}  // namespace

Guest::Guest(std::unique_ptr<engine::Machine> machine)
    : machine_(std::move(machine)), client_([this] { return machine_->Dial(wire::kGuestPort); }) {}

Task<Result<>> Guest::PollHealth() {
  // A kernel that is still booting drops the handshake, and TCP would wait long to repeat it.
  while (!co_await WithTimeout(1s, "health", client_.Fetch({"GET", "/health"}))) {
    co_await Sleep(2ms);
  }
  co_return Ok();
}

Task<Result<>> Guest::WaitUntilReady() {
  std::optional<Result<>> ready;
  std::optional<std::string> last_words;
  if (co_await Race(
          StoreIn(ready, WithTimeout(kStartLimit, "waiting for the guest to answer", PollHealth())),
          StoreIn(last_words, machine_->WaitForExit()))) {
    co_return *ready;
  }
  co_return Fail(Code::kInternal, "the engine exited before the guest answered: {}", *last_words);
}

Task<Result<http::Response>> Guest::Call(http::RequestHead head, std::string body) {
  const std::string target = head.target;
  auto reply =
      co_await WithTimeout(kCallLimit, "the call", client_.Fetch(std::move(head), std::move(body)));
  if (!reply) co_return Fail(Code::kInternal, "guest {}: {}", target, reply.error().message);
  if (reply->status >= 300) co_return Fail(Code::kInternal, "guest {}: {}", target, reply->body);
  co_return reply;
}

Task<Result<>> Guest::Init(const Template& source, StringMap envs) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  const wire::Init init{.envs = std::move(envs),
                        .user = source.user,
                        .unix_time_ns = now.count(),
                        .entropy = Hex(RandomBytes(32))};
  CO_TRY(co_await Call({"POST", std::string(wire::kInitPath)}, init.Serialize()));
  co_return Ok();
}

Task<Result<>> Guest::Warm(std::string command) {
  const json::object start = {
      {"process", json::object{{"cmd", "/bin/bash"}, {"args", json::array{"-l", "-c", command}}}},
      {"stdin", false}};
  const http::Response reply = CO_TRY(co_await Call(
      {"POST", "/process.Process/Start", {{"Content-Type", std::string(wire::kStreamContentType)}}},
      wire::MessageFrame(Serialize(start))));
  if (reply.body.find("\"exit status 0\"") == std::string::npos) {
    co_return Fail(Code::kInternal, "the guest cannot run a command: {}", reply.body);
  }
  co_return Ok();
}

Task<> Guest::ReportMemoryPressure() {
  while (true) {
    co_await machine_->WaitForMemoryPressure();
    std::ignore = co_await Call({"POST", std::string(wire::kMemoryPath)}, {});
    co_await Sleep(200ms);  // The guest now watches for longer than this by itself.
  }
}

}  // namespace berth::sandbox
