#include "cli/sandbox.h"

#include <sys/ioctl.h>

#include "base/base64.h"
#include "cli/terminal.h"
#include "wire/connect.h"

namespace berth::cli {
namespace {

constexpr size_t kIdLength = 24;
constexpr int64_t kHour = 3600;
constexpr auto kStopTime = 5s;

std::vector<Field> CreateFields(std::string default_template) {
  return {
      {"templateID",
       {"--template NAME", "A template or snapshot to start from", std::move(default_template)}},
      {"cpuCount", {.form = "--cpus N", .help = "Processors", .range = {{1, 1024}}}},
      {"memoryMB", {.form = "--memory MIB", .help = "Memory", .range = {{1, INT32_MAX}}}}};
}

const Option kMetadata{"--metadata KEY=VALUE...", "A label to find it by"};
const Field kAllow{"allowOut", {"--allow HOST...", "Let it reach only these hosts and ranges"}};

json::object TerminalSize() {
  winsize size{};
  if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) != 0) ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  if (size.ws_row == 0 || size.ws_col == 0) size = {.ws_row = 24, .ws_col = 80};
  return {{"size", json::object{{"rows", size.ws_row}, {"cols", size.ws_col}}}};
}

std::string FileTarget(std::string_view path, std::string_view user) {
  return PathOf("/files?path=", path) + (user.empty() ? "" : PathOf("&username=", user));
}

// One process, with its output, its input and its terminal's size.
class Attachment {
 public:
  Attachment(const Sandbox& sandbox, const Process& process, launch::OutputListener listener)
      : sandbox_(sandbox), process_(process), follower_(std::move(listener)) {}

  Task<Result<launch::Ending>> Follow() {
    json::object start = launch::StartRequest(process_.command);
    start["process"].as_object()["envs"] = process_.variables;
    start["stdin"] = process_.input >= 0;
    if (process_.terminal) start["pty"] = TerminalSize();
    auto head = sandbox_.Head("POST", "/process.Process/Start", process_.command.user);
    head.headers.Add("Content-Type", wire::kStreamContentType);
    std::optional<Result<http::Headers>> output;
    co_await Race(StoreIn(output, sandbox_.api().Transfer(
                                      std::move(head), {wire::MessageFrame(Serialize(start))},
                                      std::bind_front(&Attachment::Take, this))),
                  Attend());
    if (follower_.ending()) co_return follower_.ending();
    CO_TRY(fed_);
    CO_TRY(*output);
    co_return follower_.ending();
  }

  Task<Result<json::value>> Tell(std::string method, json::object request) const {
    request["process"] = json::object{{"pid", *follower_.pid()}};
    return sandbox_.Rpc("process.Process/" + method, std::move(request));
  }

  bool started() const { return follower_.pid().has_value(); }

 private:
  Result<> Take(std::string_view piece) {
    TRY(follower_.Take(piece));
    start_.NotifyAll();
    return {};
  }

  // It returns only if the input has failed.
  Task<> Attend() {
    while (!started()) co_await start_.Wait();
    co_await Race(FeedOrFail(), process_.terminal ? Resize() : Forever());
  }

  Task<> FeedOrFail() {
    if (process_.input >= 0) fed_ = co_await Feed();
    if (fed_) co_await Forever();
  }

  Task<Result<>> Feed() {
    Input input(sandbox_.api().executor(), process_.input);
    for (bool more = true; more;) {
      const std::string bytes = CO_TRY(co_await input.Read());
      more = !bytes.empty();
      const json::object data = {
          {process_.terminal ? "pty" : "stdin", Base64Encode(more ? bytes : "\x04")}};
      const auto sent = co_await (more || process_.terminal ? Tell("SendInput", {{"input", data}})
                                                            : Tell("CloseStdin", {}));
      if (!sent && sent.error().code == Code::kUnavailable) co_return Failure(sent.error());
      if (!sent) break;  // The process takes no more.
    }
    co_return Ok();
  }

  Task<> Resize() {
    asio::basic_signal_set<Executor> resized(sandbox_.api().executor(), SIGWINCH);
    do {
      std::ignore = co_await Tell("Update", {{"pty", TerminalSize()}});
    } while (!std::get<0>(co_await resized.async_wait(kAwait)));
  }

  const Sandbox& sandbox_;
  const Process& process_;
  launch::Follower follower_;
  Signal start_{sandbox_.api().executor()};
  Result<> fed_;
};

}  // namespace

Option TimeoutOption() {
  return {.form = "--timeout SECONDS",
          .help = "How long it may live from now; 0 for ever",
          .fallback = std::to_string(kHour),
          .range = {{0, INT32_MAX}}};
}

int64_t FirstTimeout(const Arguments& arguments) {
  return arguments.Number("timeout") == 0 ? kHour : arguments.Number("timeout");
}

Result<> LiftTimeoutIfAsked(Api& api, const Arguments& arguments, std::string_view id) {
  if (arguments.Number("timeout") == 0)
    TRY(api.Call("PATCH", PathOf("/berth/v1/sandboxes/", id), {{"timeoutSeconds", nullptr}}));
  return {};
}

std::vector<Option> CreateOptions(std::string default_template, std::vector<Option> before) {
  auto options = OptionsOf(CreateFields(std::move(default_template)), std::move(before));
  options.insert(options.end(), {TimeoutOption(),
                                 kEnv,
                                 kMetadata,
                                 kAllow.option,
                                 {"--no-internet", "Let it reach nothing"},
                                 kTenant});
  return options;
}

Result<json::object> Pairs(const Arguments& arguments, std::string_view option) {
  json::object pairs;
  for (const std::string& pair : arguments.List(option)) {
    const auto [name, value] = Cut(pair, '=');
    const char* own = option == "env" ? getenv(pair.c_str()) : nullptr;
    if (!pair.contains('=') && own == nullptr)
      return Fail(Code::kInvalidArgument, "--{0} {1} has no value; write {1}=VALUE", option, name);
    pairs[name] = pair.contains('=') ? value : own;
  }
  return pairs;
}

Result<std::string> WholeId(Api& api, const std::string& start) {
  if (start.empty()) return Fail(Code::kInvalidArgument, "the id is empty; see 'berth ls'");
  if (start.size() >= kIdLength) return start;
  const json::array found =
      TRY(api.List("/sandboxes?state=running,paused", 2, [&](const auto& row) {
        return Plain(At(row, "/sandboxID")).starts_with(start);
      }));
  if (found.size() < 2) return found.empty() ? start : Plain(At(found[0], "/sandboxID"));
  return Fail(Code::kInvalidArgument, "several ids start with '{}'; give more of it", start);
}

Result<std::string> SandboxPath(Api& api, const Arguments& arguments) {
  return PathOf("/berth/v1/sandboxes/", TRY(WholeId(api, arguments.Text("sandbox"))));
}

Process Process::Of(const Words& words, std::string user, std::string workdir) {
  Process process{launch::Command::Login(words.size() == 1 ? words.front() : "exec \"$@\"",
                                         std::move(user), std::move(workdir))};
  if (words.size() > 1) {
    process.command.arguments.emplace_back("bash");
    process.command.arguments.append_range(words);
  }
  return process;
}

Result<Sandbox> Sandbox::Create(Api& api, const Arguments& arguments) {
  std::vector<Field> fields = CreateFields(arguments.Text("template"));
  json::object request = FieldsGiven(arguments, fields);
  request.insert({{"timeout", FirstTimeout(arguments)},
                  {"envVars", TRY(Pairs(arguments, "env"))},
                  {"metadata", TRY(Pairs(arguments, "metadata"))}});
  if (arguments.Has("allow") || arguments.Has("no-internet")) {
    json::object network = FieldsGiven(arguments, {kAllow});
    network["denyOut"].emplace_array().emplace_back("0.0.0.0/0");
    request["network"] = std::move(network);
  }
  fields.insert(fields.end(), {{"envVars", kEnv}, {"metadata", kMetadata}, kAllow});
  const Progress progress("Starting a sandbox");
  Sandbox sandbox(api, TRY(NamingOptions(fields, api.Call("POST", "/v2/sandboxes", request))));
  TRY(LiftTimeoutIfAsked(api, arguments, sandbox.id()));
  return sandbox;
}

Result<Sandbox> Sandbox::Find(Api& api, const std::string& id) {
  Sandbox sandbox(api, TRY(api.Call("GET", PathOf("/sandboxes/", TRY(WholeId(api, id))))));
  if (At(sandbox.details_, "/envdAccessToken").is_null())
    return Fail(Code::kPermissionDenied, "this key may only read; use one with the scope 'run'");
  // An idle one passes for paused here, but any request wakes it.
  if (At(sandbox.details_, "/state") == "paused" &&
      At(sandbox.details_, "/lifecycle/autoResume") != true &&
      At(TRY(api.Call("GET", "/berth/v1/sandboxes/" + sandbox.id())), "/state") == "paused") {
    return Fail(Code::kConflict, "the sandbox is paused; run 'berth resume {}'", id);
  }
  return sandbox;
}

http::RequestHead Sandbox::Head(std::string method, std::string target,
                                std::string_view user) const {
  http::Headers headers = {{"E2b-Sandbox-Id", id()},
                           {"X-Access-Token", Plain(At(details_, "/envdAccessToken"))}};
  if (!user.empty()) headers.Add("Authorization", "Basic " + Base64Encode(std::string(user) + ":"));
  return {std::move(method), std::move(target), std::move(headers)};
}

Task<Result<json::value>> Sandbox::Rpc(std::string method, json::object request,
                                       std::string user) const {
  return api_->Fetch(Head("POST", "/" + method, user), {Serialize(request)});
}

Result<launch::Ending> Sandbox::Run(const Process& process,
                                    const launch::OutputListener& listener) const {
  Attachment attachment(*this, process, listener);
  auto ending =
      api_->Wait(process.limit ? WithTimeout(*process.limit, "the command", attachment.Follow())
                               : attachment.Follow());
  if (ending) return ending;
  if (ending.error().code == Code::kUnavailable || ending.error().code == Code::kBadGateway) {
    const auto now = api_->Call("GET", "/berth/v1/sandboxes/" + id());
    if (now && At(*now, "/state") != "running") {
      return Fail(Code::kConflict, "the sandbox is now {}; see 'berth history {}'",
                  Plain(At(*now, "/state")), id());
    }
  } else if (attachment.started()) {
    std::ignore = api_->Wait(WithTimeout(
        kStopTime, "", attachment.Tell("SendSignal", {{"signal", process.stop_signal}})));
  }
  return ending;
}

Result<> Sandbox::Read(const std::string& path, const std::string& user, Sink sink,
                       int64_t offset) const {
  http::RequestHead head = Head("GET", FileTarget(path, user));
  if (offset > 0) head.headers.Add("Range", fmt::format("bytes={}-", offset));
  TRY(api_->Wait(api_->Transfer(std::move(head), {}, std::move(sink))));
  return {};
}

Result<std::string> Sandbox::Write(const std::string& path, const std::string& user,
                                   Body body) const {
  http::RequestHead head = Head("POST", FileTarget(path, user));
  head.headers.Add("Content-Type", "application/octet-stream");
  return Plain(At(TRY(api_->Wait(api_->Fetch(std::move(head), std::move(body)))), "/0/path"));
}

Result<json::value> Sandbox::Stat(const std::string& path, const std::string& user) const {
  return At(TRY(api_->Wait(Rpc("filesystem.Filesystem/Stat", {{"path", path}}, user))), "/entry");
}

void Sandbox::Kill() const {
  api_->ForgetInterrupt();
  const auto killed = api_->Call("DELETE", "/sandboxes/" + id());
  if (!killed && killed.error().code != Code::kNotFound)
    Complain(fmt::format("the sandbox stays until its timeout; run 'berth kill {}'", id()));
}

}  // namespace berth::cli
