#include "guest/service.h"

#include <sys/statvfs.h>

#include "base/defer.h"
#include "base/meminfo.h"
#include "guest/build/routes.h"
#include "guest/errors.h"
#include "guest/files/download.h"
#include "guest/files/methods.h"
#include "guest/files/upload.h"
#include "guest/init/machine.h"
#include "guest/network.h"
#include "guest/process/methods.h"

namespace berth::guest {
namespace {

// A service that started before its sandbox did asks for this by making the folder.
constexpr const char* kVariablesFile = "/dev/berth/variables.json";

std::string Post(std::string_view path) { return fmt::format("POST {}", path); }

Task<Result<>> NoContent(http::Exchange& exchange) { return exchange.Reply({204}); }

Task<Result<>> Report(ProcessTable& processes, http::Exchange& exchange) {
  const MemoryInfo memory = CO_TRY(MemoryInfo::Read());
  struct statvfs disk{};
  CO_TRY(Check(statvfs("/", &disk), "measure the disk"));
  const wire::Report report{memory.unreclaimable_bytes, memory.cached_bytes,
                            static_cast<int64_t>((disk.f_blocks - disk.f_bfree) * disk.f_frsize),
                            processes.TakeUnheardEnds()};
  co_return co_await exchange.Reply({.body = report.Serialize()});
}

}  // namespace

Service::Service(const Executor& executor, ProcessTable& processes, const Options& options)
    : init_(options.init),
      sandbox_(options.accounts_folder),
      watch_methods_(executor, sandbox_),
      routes_{
          {"GET /health", NoContent},
          {"GET /envs", std::bind_front(&Service::ListVariables, this)},
          {"GET /files", std::bind_front(Download, std::ref(sandbox_))},
          {"POST /files", std::bind_front(Upload, std::ref(sandbox_))},
          {Post(wire::kInitPath), std::bind_front(&Service::Initialize, this)},
          {Post(wire::kMemoryPath), std::bind_front(&Service::GuardMemory, this)},
          {Post(wire::kReportPath), std::bind_front(Report, std::ref(processes))},
          {Post(wire::kSetupPath), std::bind_front(&Service::SetUp, this)},
          {Post(wire::kDialPath), DialLoopback},
          {Post(wire::kAddUserPath), std::bind_front(AddUser, std::ref(sandbox_))},
          {Post(wire::kCopyPath), std::bind_front(Copy, std::ref(sandbox_))},
          {Post(wire::kExportPath), ExportRoot},
          {Post(wire::kSyncPath), std::bind_front(&Service::Sync, this)},
          {Post(wire::kTrimPath), std::bind_front(&Service::Trim, this)},
      } {
  if (init_) memory_guard_.emplace(executor, processes, *init_);
  routes_.merge(ProcessRoutes(sandbox_, processes, init_));
  routes_.merge(FilesystemRoutes(sandbox_));
  routes_.merge(watch_methods_.routes());
}

Task<Result<>> Service::Handle(http::Exchange& exchange) {
  const std::string& method = exchange.request.method;
  const std::string& path = exchange.target.path;
  const auto route = routes_.find(fmt::format("{} {}", method == "HEAD" ? "GET" : method, path));
  if (route != routes_.end()) {
    busy_.insert(&exchange.connection);
    const Defer done([&] { busy_.erase(&exchange.connection); });
    Result<> handled = co_await route->second(exchange);
    co_return handled ? Ok() : Failure(Classify(std::move(handled.error())));
  }
  if (routes_.contains("GET " + path) || routes_.contains(Post(path))) {
    co_return Fail(Code::kMethodNotAllowed, "{} does not take {}", path, method);
  }
  co_return Fail(Code::kNotFound, "there is no {}", path);
}

Task<Result<>> Service::Initialize(http::Exchange& exchange) {
  const std::string body = CO_TRY(co_await exchange.connection.ReadAll(wire::kMaxMessageBytes));
  wire::Init settings = CO_TRY(wire::Init::Parse(body));
  if (init_) Refresh(settings);
  if (init_ && settings.restored) init_->CutConnections();
  // Nobody would ever read them, and they would hold back their commands' output.
  for (http::Connection* connection : busy_) {
    if (connection != &exchange.connection) connection->Close();
  }
  if (init_) std::ignore = WriteFile(kVariablesFile, Serialize(ToJson(settings.envs)));
  sandbox_.Configure(std::move(settings));
  co_return co_await NoContent(exchange);
}

Task<Result<>> Service::GuardMemory(http::Exchange& exchange) {
  if (memory_guard_) memory_guard_->Alert();
  return NoContent(exchange);
}

Task<Result<>> Service::SetUp(http::Exchange& exchange) {
  const json::object setup = CO_TRY(co_await ReadObject(exchange));
  if (init_) {
    sandbox_.SetDefaultVariables(TrustVariables());
    // A disk that is full or damaged must still boot, so that it can be mended.
    std::ignore = Caught([&]() -> Result<> {
      return SetUpNetwork({TRY(Required<std::string>(setup, "certificate")),
                           TRY(Required<std::string>(setup, "fileName"))});
    });
  }
  co_return co_await NoContent(exchange);
}

Task<Result<>> Service::Sync(http::Exchange& exchange) {
  if (init_) sync();
  return NoContent(exchange);
}

Task<Result<>> Service::Trim(http::Exchange& exchange) {
  if (init_) init_->DropCaches();
  return NoContent(exchange);
}

Task<Result<>> Service::ListVariables(http::Exchange& exchange) {
  return exchange.Reply(http::JsonResponse(200, ToJson(sandbox_.variables())));
}

}  // namespace berth::guest
