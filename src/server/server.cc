#include "server/server.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include <thread>

#include "api/e2b/routes.h"
#include "base/log.h"
#include "base/random.h"
#include "base/stop_signal.h"
#include "crypto/digest.h"
#include "ingress/ingress.h"
#include "server/data_folder.h"
#include "server/engine_choice.h"

namespace berth::server {
namespace {

constexpr const char* kRecordsFile = "/records.db";
constexpr std::string_view kEngineSetting = "engine";

Result<> RequireRoot() {
  if (geteuid() != 0) return Fail(Code::kPermissionDenied, "this needs root; run it with sudo");
  return {};
}

// Has the helper claim the data folder's part of the host, and then drops root.
Task<Result<records::Records>> Settle(const DataFolder& folder, engine::HelperClient& helper) {
  const std::string uid = CO_TRY(co_await helper.Call({slot::Verb::kClaim})).bytes;
  CO_TRY(folder.Confine(ParseNumber<uid_t>(uid).value()));
  co_return records::Records::Open(kRecordsFile);
}

Result<sandbox::Template> BaseTemplate(const Settings& settings) {
  const fs::path image = settings.helper.programs / "images/base.erofs";
  struct stat status{};
  TRY(Check(stat(image.c_str(), &status), "scripts/build has not made {}", image.native()));
  // Shaped as a UUID, and the same for as long as the image is.
  const std::string hex = Hex(Sha256(fmt::format("{} {}", status.st_mtime, status.st_size)));
  return sandbox::Template{
      .id = "base",
      .build_id = fmt::format("{}-{}-8{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4),
                              hex.substr(12, 3), hex.substr(15, 3), hex.substr(18, 12)),
      .built_at = Time(std::chrono::seconds(status.st_mtime)),
      .size = settings.base_size,
      .user = "user",
      .warm_up = "python -c 'import json, os, re' && node -e 0 && git --version && ls | cat"};
}

class Server {
 public:
  Server(const Executor& executor, const Settings& settings, engine::HelperClient& helper,
         records::Records records, sandbox::Template base, const std::string& domain)
      : helper_(helper),
        records_(std::move(records)),
        slots_(executor, helper),
        launcher_(slots_, std::move(base), std::chrono::seconds(settings.start_seconds)),
        fleet_(executor, records_, slots_, launcher_, settings.pool),
        ingress_(fleet_),
        router_(records_),
        stop_(executor) {
    api::e2b::AddSandboxRoutes(router_, fleet_, records_, domain);
    api::e2b::AddTemplateRoutes(router_, fleet_, records_);
  }

  Task<Result<>> Run(UniqueFd listener, std::string engine, Result<> kvm) {
    Result<> outcome = co_await Start(std::move(engine), std::move(kvm));
    if (outcome) outcome = co_await Listen(std::move(listener));
    co_await fleet_.Stop();
    co_return outcome;
  }

 private:
  Task<Result<>> Start(std::string engine, Result<> kvm) {
    CO_TRY(co_await fleet_.Adopt());
    const auto try_engine = [this](std::string_view name) {
      return launcher_.Use(name == kFirecracker ? engine::MakeFirecracker() : engine::MakeGvisor());
    };
    const std::string kept = CO_TRY(records_.Setting(kEngineSetting));
    const auto choice = CO_TRY(co_await ChooseEngine(engine, kept, std::move(kvm), try_engine));
    CO_TRY(records_.SetSetting(kEngineSetting, choice.engine));
    LogInfo("engine: {}, because {}", choice.engine, choice.reason);
    co_return co_await fleet_.Start();
  }

  Task<Result<>> Listen(UniqueFd listener) {
    CO_TRY(co_await helper_.Call({slot::Verb::kPublish}));
    const http::Endpoint endpoint = http::LocalEndpoint(listener.get());
    LogInfo("serving on port {} of {}", endpoint.port(), endpoint.address().to_string());
    TaskSet serving(co_await asio::this_coro::executor);
    serving.Spawn(http::Serve(std::move(listener), [this](http::Exchange& exchange) {
      return ingress::Ingress::Takes(exchange) ? ingress_.Serve(exchange) : router_.Serve(exchange);
    }));
    const bool asked = co_await Race(stop_.Wait(), helper_.WaitForExit());
    serving.Cancel();
    co_await serving.Join();
    if (!asked) co_return Fail(Code::kInternal, "berth-helper has died; start the server again");
    LogInfo("stopping; {} sandboxes keep running", fleet_.Running().size());
    co_return Ok();
  }

  engine::HelperClient& helper_;
  records::Records records_;
  engine::Slots slots_;
  fleet::Launcher launcher_;
  fleet::Fleet fleet_;
  ingress::Ingress ingress_;
  api::Router router_;
  StopSignal stop_;
};

Task<Result<>> ServeWith(const Settings& settings, const DataFolder& folder,
                         engine::HelperClient& helper, UniqueFd listener) {
  const http::Endpoint endpoint = http::LocalEndpoint(listener.get());
  const std::string key = CO_TRY(folder.DraftEnv(endpoint));
  sandbox::Template base = CO_TRY(BaseTemplate(settings));
  Result<> kvm = CheckKvm(CO_TRY(ReadFile("/proc/cpuinfo")), "/dev/kvm");
  records::Records records = CO_TRY(co_await Settle(folder, helper));
  CO_TRY(records.SetApiKey("env", key));
  // Never destroyed, because that would destroy the running sandboxes.
  auto* server = new Server(co_await asio::this_coro::executor, settings, helper,
                            std::move(records), std::move(base), DomainOf(endpoint));
  co_return co_await server->Run(std::move(listener), settings.engine, std::move(kvm));
}

Task<Result<>> PruneWith(const DataFolder& folder, engine::HelperClient& helper) {
  auto records = co_await Settle(folder, helper);
  // Even if the records are damaged, the slots can go.
  engine::Slots slots(co_await asio::this_coro::executor, helper);
  CO_TRY(co_await slots.Adopt({}));
  if (!co_await slots.Drain()) co_return Fail(Code::kInternal, "some slots could not be removed");
  if (!records) co_return Failure(records.error());
  const auto running = CO_TRY(records->RunningSandboxes());
  for (const auto& record : running)
    CO_TRY(records->EndSandbox(record.id, sandbox::kKilled, Now()));
  CO_TRY(records->SetSetting(kEngineSetting, ""));  // Nothing of that engine is left.
  fmt::print("Ended {} sandboxes.\n", running.size());
  co_return Ok();
}

// Runs a task that uses the helper, and then lets the helper tidy up.
Result<> RunWith(engine::HelperClient& helper, Task<Result<>> task) {
  // Never destroyed: the server's objects refer to it.
  auto* loop = new asio::io_context(/*concurrency_hint=*/1);
  std::optional<Result<>> outcome;
  Run(*loop, StoreIn(outcome, std::move(task)));
  helper.Stop();
  return *outcome;
}

}  // namespace

fleet::PoolLimits Settings::DefaultPoolLimits() {
  constexpr size_t kTypicalSandboxBytes = 48 << 20;
  const size_t memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // A launch spends part of its time waiting, so run more of them than there are processors.
  return {.sandboxes = std::min<size_t>(memory / kTypicalSandboxBytes, 3500),
          .launches = std::thread::hardware_concurrency() * 2};
}

Result<> Serve(const Settings& settings) {
  TRY(RequireRoot());
  const http::Endpoint endpoint = TRY(http::ParseEndpoint(settings.listen));
  const DataFolder folder = TRY(DataFolder::Lock(settings.data_folder));
  UniqueFd listener = TRY(http::Listen(endpoint));
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  TRY(Check(setrlimit(RLIMIT_NOFILE, &descriptors), "raise the limit on descriptors"));
  auto helper = TRY(engine::HelperClient::Start(folder.path(), settings.helper));
  return RunWith(helper, ServeWith(settings, folder, helper, std::move(listener)));
}

Result<> Prune(const fs::path& data_folder) {
  TRY(RequireRoot());
  if (!fs::exists(data_folder / "lock")) {
    return Fail(Code::kNotFound, "{} is not a Berth data folder", data_folder.native());
  }
  const DataFolder folder = TRY(DataFolder::Lock(data_folder));
  auto helper = TRY(engine::HelperClient::Start(folder.path(), {}));
  return RunWith(helper, PruneWith(folder, helper));
}

}  // namespace berth::server
