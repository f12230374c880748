// A machine with berth-guest running in it. The guest is hostile: every call has a deadline, and
// every reply a limit.
#pragma once

#include <memory>

#include "engine/slots.h"
#include "http/client.h"
#include "launch/command.h"
#include "records/types.h"
#include "wire/guest.h"

namespace berth::launch {

inline constexpr auto kCallLimit = 30s;

class Guest {
 public:
  Guest(std::unique_ptr<engine::Machine> machine, slot::Shape shape);
  ~Guest() { Disconnect(); }

  engine::Machine& machine() { return *machine_; }
  const slot::Shape& shape() const { return shape_; }
  // It must not outlive this object.
  std::shared_ptr<http::Client> client() { return client_; }
  // The same for one of its own servers. `prepare` may put a cipher on each new connection.
  using Prepare = std::function<Task<Result<>>(http::Stream&)>;
  std::shared_ptr<http::Client> PortClient(uint16_t port, bool on_loopback_too, Prepare prepare);
  // Cuts every connection. Only clients that are asked for later make new ones.
  void Disconnect();
  // Also kills the engine, though others may still refer to this object.
  void Destroy();

  // Waits until berth-guest's port accepts, and keeps the connection.
  Task<Result<>> WaitUntilReady(std::chrono::seconds limit);
  // Gives the guest its variables, its default user and folder, the time and fresh entropy.
  Task<Result<>> Init(records::Runtime runtime, StringMap envs, bool restored = false);
  Task<Result<>> SetUp(const wire::Setup& setup);
  // Fails unless the command succeeds.
  Task<Result<>> Check(Command command, std::chrono::seconds limit = kCallLimit);
  Task<Result<wire::Report>> Report(std::chrono::seconds limit);
  // Calls one of the paths of wire/guest.h that take and give nothing.
  Task<Result<>> Tell(std::string_view path, std::chrono::seconds limit = kCallLimit);
  // Tells the guest whenever its memory runs short, so that it can kill the culprits. Never
  // returns.
  Task<> ReportMemoryPressure();

 private:
  std::shared_ptr<http::Client> NewClient();
  Task<Result<>> Connect();
  Task<Result<http::Stream>> DialPort(uint16_t port, bool on_loopback_too, Prepare prepare);
  Task<Result<http::Stream>> DialLoopback(uint16_t port);
  Task<Result<http::Response>> Call(http::RequestHead head, std::string body,
                                    std::chrono::seconds limit = kCallLimit);

  std::unique_ptr<engine::Machine> machine_;
  slot::Shape shape_;
  std::shared_ptr<http::Client> client_;
  std::map<uint16_t, std::shared_ptr<http::Client>> port_clients_;
};

}  // namespace berth::launch
