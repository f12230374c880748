#include "launch/guest.h"

#include "base/random.h"

namespace berth::launch {
namespace {

constexpr size_t kMaxReplyBytes = 256 * 1024;
constexpr size_t kMaxQuotedBytes = 1024;
constexpr size_t kMaxPortClients = 16;
constexpr size_t kMaxIdleConnections = 32;  // A new one takes a call to the helper.

}  // namespace

Guest::Guest(std::unique_ptr<engine::Machine> machine, slot::Shape shape)
    : machine_(std::move(machine)), shape_(std::move(shape)), client_(NewClient()) {}

std::shared_ptr<http::Client> Guest::NewClient() {
  return std::make_shared<http::Client>([this] { return machine_->Dial(wire::kGuestPort); },
                                        kMaxIdleConnections);
}

std::shared_ptr<http::Client> Guest::PortClient(uint16_t port, bool on_loopback_too,
                                                Prepare prepare) {
  if (port_clients_.size() >= kMaxPortClients) {
    std::erase_if(port_clients_, [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  auto& client = port_clients_[port];
  if (!client) {
    client = std::make_shared<http::Client>(
        [=, this] { return DialPort(port, on_loopback_too, prepare); }, kMaxIdleConnections);
  }
  return client;
}

// A server that listens on every address is reached directly, which spares the guest a copy.
Task<Result<http::Stream>> Guest::DialPort(uint16_t port, bool on_loopback_too, Prepare prepare) {
  auto stream = co_await machine_->Dial(port);
  if (!stream && stream.error().error_number == ECONNREFUSED && on_loopback_too) {
    stream = co_await WithTimeout(kCallLimit, "connecting", DialLoopback(port));
  }
  if (stream && prepare)
    CO_TRY(co_await WithTimeout(kCallLimit, "the handshake", prepare(*stream)));
  co_return stream;
}

Task<Result<http::Stream>> Guest::DialLoopback(uint16_t port) {
  const auto connection =
      http::Connection::Create(CO_TRY(co_await machine_->Dial(wire::kGuestPort)));
  connection->BeginRequest(
      {"POST", fmt::format("{}?port={}", wire::kDialPath, port), {{"Upgrade", "tcp"}}}, 0);
  CO_TRY(co_await connection->End());
  if (CO_TRY(co_await connection->ReadResponse("POST")).status != 101) {
    co_return FailWithErrno(ECONNREFUSED, "cannot connect");
  }
  co_return std::move(connection->Upgrade());
}

void Guest::Disconnect() {
  std::exchange(client_, NewClient())->Close();
  for (const auto& [port, client] : std::exchange(port_clients_, {})) client->Close();
}

void Guest::Destroy() {
  Disconnect();
  client_->Close();
  machine_->Destroy();
}

Task<Result<>> Guest::Connect() {
  // A kernel that is still booting drops the handshake, and TCP would wait long to repeat it.
  while (!co_await WithTimeout(1s, "connecting", client_->Preconnect())) {
    co_await Sleep(2ms);
  }
  co_return Ok();
}

Task<Result<>> Guest::WaitUntilReady(std::chrono::seconds limit) {
  std::optional<Result<>> ready;
  const bool alive = co_await Race(StoreIn(ready, WithTimeout(limit, "the wait", Connect())),
                                   machine_->WaitForExit());
  if (alive && *ready) co_return Ok();
  co_return Fail(alive ? Code::kBadGateway : Code::kInternal, "{}; it printed: {}",
                 alive ? fmt::format("the guest did not answer within {} s", limit.count())
                       : "the engine exited before the guest answered",
                 machine_->Log());
}

Task<Result<http::Response>> Guest::Call(http::RequestHead head, std::string body,
                                         std::chrono::seconds limit) {
  const std::string target = head.target;
  const auto client = client_;
  auto reply = co_await WithTimeout(
      limit, "the call", client->Fetch(std::move(head), std::move(body), kMaxReplyBytes));
  if (!reply) {
    co_return Fail(Code::kBadGateway, "guest {}: {} {}", target, reply.error().message,
                   machine_->Log());
  }
  if (reply->status >= 300)
    co_return Fail(Code::kInternal, "guest {}: {}", target, reply->body.substr(0, kMaxQuotedBytes));
  co_return reply;
}

Task<Result<>> Guest::Init(records::Runtime runtime, StringMap envs, bool restored) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  const wire::Init init{.envs = std::move(envs),
                        .user = std::move(runtime.user),
                        .workdir = std::move(runtime.workdir),
                        .unix_time_ns = now.count(),
                        .entropy = Hex(RandomBytes(32)),
                        .restored = restored};
  CO_TRY(co_await Call({"POST", std::string(wire::kInitPath)}, init.Serialize()));
  co_return Ok();
}

Task<Result<>> Guest::SetUp(const wire::Setup& setup) {
  const json::object body = {{"certificate", setup.certificate}, {"fileName", setup.file_name}};
  CO_TRY(co_await Call({"POST", std::string(wire::kSetupPath)}, Serialize(body)));
  co_return Ok();
}

Task<Result<>> Guest::Check(Command command, std::chrono::seconds limit) {
  std::string printed;
  const auto keep = [&](std::string_view bytes, bool) {
    printed += bytes.substr(0, kMaxQuotedBytes - printed.size());
    return Ok();
  };
  const auto ending =
      co_await WithTimeout(limit, "the call", RunCommand(client_, std::move(command), keep));
  if (ending && ending->exit_code == 0) co_return Ok();
  co_return Fail(
      ending ? Code::kInternal : Code::kBadGateway, "the guest cannot run a command: {} {}",
      ending ? ending->status : ending.error().message, ending ? printed : machine_->Log());
}

Task<Result<wire::Report>> Guest::Report(std::chrono::seconds limit) {
  co_return wire::Report::Parse(
      CO_TRY(co_await Call({"POST", std::string(wire::kReportPath)}, {}, limit)).body);
}

Task<Result<>> Guest::Tell(std::string_view path, std::chrono::seconds limit) {
  CO_TRY(co_await Call({"POST", std::string(path)}, {}, limit));
  co_return Ok();
}

Task<> Guest::ReportMemoryPressure() {
  while (true) {
    co_await machine_->WaitForMemoryPressure();
    std::ignore = co_await Tell(wire::kMemoryPath);
    co_await Sleep(200ms);  // The guest now watches for longer than this by itself.
  }
}

}  // namespace berth::launch
