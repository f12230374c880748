#include "guest/process/methods.h"

#include "guest/process/events.h"
#include "guest/process/launch.h"
#include "guest/process/requests.h"

namespace berth::guest {
namespace {

constexpr size_t kMaxTagBytes = 1024;

Result<Stdio> OpenStdio(const Executor& executor, const json::object& request, const User& owner) {
  if (const auto pty = TRY(Optional<json::object>(request, "pty"))) {
    return Stdio::OpenTerminal(executor, owner, TRY(ParseSize(*pty)));
  }
  return Stdio::OpenPipes(executor, owner, TRY(OptionalOr<bool>(request, "stdin", true)));
}

Result<> StartProcess(Sandbox& sandbox, ProcessTable& table, Kernel* kernel, Call& call,
                      std::shared_ptr<Feed> feed) {
  const Caller caller = TRY(sandbox.CallerOf(call.head()));
  auto config = TRY(Required<json::object>(call.request, "process"));
  auto tag = TRY(Optional<std::string>(call.request, "tag"));
  if (tag && tag->size() > kMaxTagBytes) {
    return Fail(Code::kInvalidArgument, "'tag' is longer than {} bytes", kMaxTagBytes);
  }
  Program program = TRY(ParseProgram(config, caller, sandbox));
  const int cgroup_procs = kernel != nullptr ? TRY(kernel->AdmitCommand()) : -1;
  const Executor executor = call.exchange.connection.socket().get_executor();
  Stdio stdio = TRY(OpenStdio(executor, call.request, caller.user));
  const pid_t pid = TRY(Launch(std::move(program), stdio, cgroup_procs));
  const auto process =
      table.Add(pid, std::move(tag), std::move(config), std::move(stdio.ours), call.deadline);
  process->Subscribe(std::move(feed));
  if (call.request["endWithLeader"] == true)
    process->EndWithLeader();  // E2B's SDKs never ask for it.
  return {};
}

Task<Result<>> Start(Sandbox& sandbox, ProcessTable& table, Kernel* kernel, Call& call,
                     std::shared_ptr<Feed> feed) {
  CO_TRY(StartProcess(sandbox, table, kernel, call, feed));
  co_await feed->Deliver(call.exchange, kProcessKeepalive);
  co_return Ok();
}

Task<Result<>> Connect(ProcessTable& table, Call& call, std::shared_ptr<Feed> feed) {
  const Selector selector = CO_TRY(ParseSelector(call.request));
  if (auto process = table.Find(selector)) {
    (*process)->Subscribe(feed);
  } else if (auto frames = table.Replay(selector)) {
    feed->Push(std::move(*frames));
    feed->Close(Ok());
  } else {
    co_return Failure(std::move(process.error()));
  }
  co_await feed->Deliver(call.exchange, kProcessKeepalive);
  co_return Ok();
}

Task<Result<json::object>> List(const ProcessTable& table, Call& /*call*/) {
  json::array processes;
  for (const auto& [pid, process] : table.running()) {
    json::object listed = {{"pid", pid}, {"config", process->config()}};
    if (process->tag()) listed["tag"] = *process->tag();
    processes.push_back(std::move(listed));
  }
  co_return json::object{{"processes", std::move(processes)}};
}

Result<std::shared_ptr<Process>> Select(const ProcessTable& table, const json::object& message) {
  return table.Find(TRY(ParseSelector(message)));
}

Task<Result<json::object>> SendInput(ProcessTable& table, Call& call) {
  const auto process = CO_TRY(Select(table, call.request));
  std::string bytes = CO_TRY(ParseInput(*process, call.request));
  CO_TRY(co_await WhileWanted(call, process->input().Write(std::move(bytes))));
  co_return json::object();
}

Task<Result<>> StreamInput(ProcessTable& table, RequestStream& stream) {
  std::shared_ptr<Process> process;
  while (const auto message = CO_TRY(co_await stream.Next())) {
    if (const auto start = CO_TRY(Optional<json::object>(*message, "start"))) {
      process = CO_TRY(Select(table, *start));
    } else if (const auto data = CO_TRY(Optional<json::object>(*message, "data"))) {
      if (!process) co_return Fail(Code::kInvalidArgument, "'start' must come before 'data'");
      std::string bytes = CO_TRY(ParseInput(*process, *data));
      CO_TRY(co_await process->input().Write(std::move(bytes)));
    } else if (!message->contains("keepalive")) {
      co_return Fail(Code::kInvalidArgument, "a message needs 'start', 'data' or 'keepalive'");
    }
  }
  co_return Ok();
}

Task<Result<json::object>> CloseStdin(ProcessTable& table, Call& call) {
  const auto process = CO_TRY(Select(table, call.request));
  if (process->has_terminal()) {
    co_return Fail(Code::kInternal, "a terminal's input cannot be closed; send Ctrl-D instead");
  }
  CO_TRY(co_await WhileWanted(call, process->input().Close()));
  co_return json::object();
}

Task<Result<json::object>> SendSignal(ProcessTable& table, Call& call) {
  const int signal = CO_TRY(ParseSignal(call.request["signal"]));
  const auto process = CO_TRY(Select(table, call.request));
  co_await process->Stop(signal);
  co_return json::object();
}

Task<Result<json::object>> Update(ProcessTable& table, Call& call) {
  const auto process = CO_TRY(Select(table, call.request));
  if (const auto pty = CO_TRY(Optional<json::object>(call.request, "pty"))) {
    CO_TRY(process->Resize(CO_TRY(ParseSize(*pty))));
  }
  co_return json::object();
}

}  // namespace

Routes ProcessRoutes(Sandbox& sandbox, ProcessTable& table, Kernel* kernel) {
  const auto bound = [&](auto method) { return std::bind_front(method, std::ref(table)); };
  return {
      {"POST /process.Process/Start",
       ServerStream(std::bind_front(Start, std::ref(sandbox), std::ref(table), kernel))},
      {"POST /process.Process/Connect", ServerStream(bound(Connect))},
      {"POST /process.Process/List", Unary(bound(List))},
      {"POST /process.Process/SendInput", Unary(bound(SendInput))},
      {"POST /process.Process/StreamInput", ClientStream(bound(StreamInput))},
      {"POST /process.Process/CloseStdin", Unary(bound(CloseStdin))},
      {"POST /process.Process/SendSignal", Unary(bound(SendSignal))},
      {"POST /process.Process/Update", Unary(bound(Update))},
  };
}

}  // namespace berth::guest
