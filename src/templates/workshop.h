// A guest in which a template is made. It is confined as a sandbox is, but has no record, so nobody
// can reach it and it does not outlive the server.
#pragma once

#include "sandbox/host.h"
#include "templates/interrupt.h"

namespace berth::templates {

using artifacts::Snapshot;
using Output = std::function<void(std::string_view)>;

// No call may be cancelled. The interrupt destroys the guest, which fails them.
class Workshop {
 public:
  enum class Network { kNone, kOpen };

  // Boots it. Fails with kResourceExhausted if the host stays short of memory.
  static Task<Result<std::unique_ptr<Workshop>>> Open(sandbox::Host& host, std::string tenant,
                                                      Snapshot origin, Network network,
                                                      Interrupt& interrupt);
  Workshop(sandbox::Host& host, Snapshot origin, std::shared_ptr<launch::Guest> guest);
  ~Workshop() { guest_->Destroy(); }

  launch::Guest& guest() { return *guest_; }

  // Gives the connection, for the reply's body to be read. An error has the guest's message.
  using BodyWriter = std::function<Task<Result<>>(http::Connection&)>;
  Task<Result<std::shared_ptr<http::Connection>>> Send(http::RequestHead head,
                                                       std::optional<uint64_t> length,
                                                       BodyWriter write);
  Task<Result<std::shared_ptr<http::Connection>>> Send(http::RequestHead head,
                                                       std::string body = {});
  Task<Result<json::object>> Call(std::string_view path, json::object request);
  // Each writes a file as root.
  Task<Result<>> Upload(std::string path, std::optional<uint64_t> length, BodyWriter write);
  Task<Result<>> Upload(std::string path, UniqueFd file);

  // Ends every process, and saves and seals the disk.
  Task<Result<Snapshot>> SaveDisk();
  // Runs the stage's start command until it is ready, and saves the memory. That is the end of it.
  Task<Result<Snapshot>> Bake(records::Stage stage, Output output);

 private:
  static Task<> Watch(std::shared_ptr<launch::Guest> guest, Interrupt* interrupt);

  sandbox::Host& host_;
  Snapshot origin_;
  std::shared_ptr<launch::Guest> guest_;
  std::unique_ptr<egress::Gateway> gateway_;
  TaskSet watch_;
};

}  // namespace berth::templates
