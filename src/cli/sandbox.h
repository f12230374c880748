// One sandbox, from outside: making or finding it, and its processes and files.
#pragma once

#include "cli/remote.h"
#include "launch/command.h"

namespace berth::cli {

inline const Option kSandbox{"SANDBOX", "Its id, or enough of the start of that"};
inline const Option kUser{"-u, --user NAME", "Act as this user, such as root"};
inline const Option kEnv{"-e, --env NAME=VALUE...", "A variable; a name alone passes yours on"};

// What Sandbox::Create reads, after `before`.
std::vector<Option> CreateOptions(std::string default_template, std::vector<Option> before);

// The values of an option that takes NAME=VALUE.
Result<json::object> Pairs(const Arguments& arguments, std::string_view option);

// The id of the one live sandbox that starts so, or else the same text.
Result<std::string> WholeId(Api& api, const std::string& start);
// The path in Berth's own API of the sandbox that kSandbox names.
Result<std::string> SandboxPath(Api& api, const Arguments& arguments);

struct Process {
  // A single word is a line for bash, and more are a program and its arguments.
  static Process Of(const Words& words, std::string user = {}, std::string workdir = {});

  launch::Command command;
  json::object variables;
  int input = -1;
  bool terminal = false;  // As large as this process's own.
  std::optional<std::chrono::seconds> limit;
  const char* stop_signal = "SIGNAL_SIGKILL";  // It gets this if it is not followed to its end.
};

class Sandbox {
 public:
  static Result<Sandbox> Create(Api& api, const Arguments& arguments);
  static Result<Sandbox> Find(Api& api, const std::string& id);

  Result<launch::Ending> Run(const Process& process, const launch::OutputListener& listener) const;
  Result<> Read(const std::string& path, const std::string& user, Sink sink,
                int64_t offset = 0) const;
  // Gives its absolute path.
  Result<std::string> Write(const std::string& path, const std::string& user, Body body) const;
  Result<json::value> Stat(const std::string& path, const std::string& user) const;
  // Says so if it cannot.
  void Kill() const;

  // A request for its daemon.
  http::RequestHead Head(std::string method, std::string target, std::string_view user = {}) const;
  Task<Result<json::value>> Rpc(std::string method, json::object request,
                                std::string user = {}) const;

  Api& api() const { return *api_; }
  const json::value& details() const { return details_; }
  std::string id() const { return Plain(At(details_, "/sandboxID")); }

 private:
  Sandbox(Api& api, json::value details) : api_(&api), details_(std::move(details)) {}

  Api* api_;
  json::value details_;
};

// Options and calls that share the meaning of a timeout: 0 is for ever.
Option TimeoutOption();
int64_t FirstTimeout(const Arguments& arguments);
Result<> LiftTimeoutIfAsked(Api& api, const Arguments& arguments, std::string_view id);

}  // namespace berth::cli
