#include "server/server.h"

#include <sys/resource.h>

#include "api/e2b/routes.h"
#include "api/native/routes.h"
#include "artifacts/bucket.h"
#include "base/log.h"
#include "base/stop_signal.h"
#include "ingress/ingress.h"
#include "server/data_folder.h"
#include "server/engine_choice.h"
#include "server/membership.h"
#include "server/readiness.h"
#include "server/startup.h"
#include "server/surroundings.h"
#include "server/tls_front.h"

namespace berth::server {
namespace {

// What comes from the records, and may fail to.
struct Foundations {
  std::unique_ptr<records::Records> records;
  std::unique_ptr<secrets::Vault> vault;
  tls::Authority egress_authority;
  tls::Authority localhost_authority;
  std::optional<Membership> membership;
  std::shared_ptr<artifacts::Bucket> bucket;
};

Task<Result<Foundations>> Found(records::Records opened, Surroundings& surroundings,
                                std::optional<Membership> membership) {
  auto records = std::make_unique<records::Records>(std::move(opened));
  auto vault = std::make_unique<secrets::Vault>(*records, surroundings.keys);
  CO_TRY(co_await vault->Renew(membership ? membership->node : ""));
  tls::Authority egress = CO_TRY(vault->EgressAuthority());
  tls::Authority localhost = CO_TRY(vault->LocalhostAuthority());
  const UniqueFd file = std::move(surroundings.certificate_file);
  CO_TRY(WriteAll(file.get(), localhost.Certificate()));
  CO_TRY(Check(ftruncate(file.get(), localhost.Certificate().size()), "write a certificate"));
  co_return Foundations{std::move(records), std::move(vault), std::move(egress),
                        std::move(localhost), std::move(membership)};
}

class Server {
 public:
  Server(const Executor& executor, const Settings& settings, Surroundings surroundings,
         engine::HelperClient& helper, Foundations foundations, launch::Admission::Measure gauge)
      : surroundings_(std::move(surroundings)),
        max_connections_(settings.max_connections),
        drain_on_stop_(settings.cluster.drain_on_stop),
        helper_(helper),
        foundations_(std::move(foundations)),
        records_(*foundations_.records),
        front_(foundations_.localhost_authority, surroundings_.identity),
        dialer_(surroundings_.egress, surroundings_.trust),
        injector_(*foundations_.vault, dialer_),
        history_(executor, records_),
        store_(executor, helper, records_, foundations_.bucket),
        catalog_(records_, store_),
        slots_(executor, helper),
        launcher_(slots_, store_,
                  {settings.base_size,
                   {foundations_.egress_authority.Certificate(),
                    foundations_.egress_authority.FileName()},
                   std::chrono::seconds(settings.start_seconds)}),
        admission_(executor, settings.limits, std::move(gauge)),
        pool_(executor, launcher_, admission_, settings.limits),
        host_{executor,
              records_,
              history_,
              store_,
              catalog_,
              launcher_,
              pool_,
              admission_,
              *foundations_.vault,
              {dialer_, injector_, foundations_.egress_authority},
              std::chrono::seconds(settings.linger_seconds),
              [this](const auto& sandbox, std::string_view kind, const json::object& detail) {
                metrics_.CountEvent(kind, detail);
                webhooks_.Announce(sandbox, kind, detail);
              },
              std::bind_front(&operations::Metrics::CountEgress, &metrics_),
              foundations_.membership ? foundations_.membership->node : ""},
        library_(host_, {settings.max_size, settings.preload}),
        builder_(host_, library_, settings.builds, surroundings_.mirrors),
        fleet_(host_, slots_, library_,
               {std::chrono::seconds(settings.idle_seconds),
                std::chrono::hours(settings.history_hours)}),
        ingress_(fleet_),
        metrics_(fleet_),
        webhooks_(host_, std::bind_front(&operations::Metrics::CountWebhook, &metrics_)),
        backup_(fleet_),
        router_(records_, history_, std::bind_front(&operations::Metrics::CountCall, &metrics_)),
        readiness_(executor, std::move(surroundings_.service_manager)),
        stop_(executor) {
    if (const auto& membership = foundations_.membership) {
      cluster_ = std::make_unique<cluster::Cluster>(
          fleet_, foundations_.vault->NodeAuthority().value(), foundations_.vault->KeyFor("nodes"),
          cluster::Cluster::Settings{membership->address,
                                     std::chrono::seconds(settings.cluster.lease_seconds),
                                     std::bind_front(&operations::Webhooks::Refresh, &webhooks_)});
    }
    api::e2b::AddMonitoringRoutes(router_, fleet_);
    api::e2b::AddSandboxRoutes(router_, fleet_, surroundings_.domain);
    api::e2b::AddLifecycleRoutes(router_, fleet_, surroundings_.domain);
    api::e2b::AddSnapshotRoutes(router_, fleet_);
    api::e2b::AddTemplateRoutes(router_, fleet_, builder_);
    api::e2b::AddBuildRoutes(router_, fleet_, builder_);
    api::e2b::AddSecretRoutes(router_, records_, *foundations_.vault);
    api::native::AddSandboxRoutes(router_, fleet_);
    api::native::AddBuildRoutes(router_, fleet_, builder_);
    api::native::AddTenantRoutes(router_, fleet_);
    api::native::AddNodeRoutes(router_);
    api::native::AddKeyRoutes(router_, host_);
    api::native::AddOperationsRoutes(router_, metrics_, webhooks_, backup_);
    api::native::AddSecretRoutes(router_, records_, *foundations_.vault);
  }

  Task<Result<>> Run(UniqueFd listener, std::string engine) {
    const http::Endpoint endpoint = http::LocalEndpoint(listener.get());
    TaskSet serving(co_await asio::this_coro::executor);
    const http::Handler answer = std::bind_front(&Server::Answer, this);
    if (cluster_) {
      serving.Spawn(
          http::Serve(std::move(foundations_.membership->listener),
                      std::bind_front(&cluster::Cluster::ServePeer, cluster_.get(), answer),
                      {.secure = std::bind_front(&cluster::Cluster::Secure, cluster_.get()),
                       .max_connections = max_connections_}));
    }
    serving.Spawn(http::Serve(std::move(listener), answer,
                              {.secure = std::bind_front(&TlsFront::Secure, &front_),
                               .max_connections = max_connections_}));
    Result<> outcome = co_await Start(std::move(engine));
    if (outcome) outcome = co_await RunUntilStopped(endpoint);
    serving.Cancel();
    co_await serving.Join();
    co_await builder_.Stop();
    if (cluster_) co_await cluster_->Leave();
    co_await fleet_.Stop();
    co_return outcome;
  }

 private:
  Task<Result<>> Start(std::string engine) {
    CO_TRY(co_await store_.Start());
    CO_TRY(webhooks_.Refresh());
    if (cluster_) CO_TRY(co_await cluster_->Join());
    co_await backup_.Release();  // Of an earlier server.
    CO_TRY(co_await fleet_.Adopt(surroundings_.boot_id));
    const auto try_engine = [this](std::string_view name) {
      return launcher_.Use(name == kFirecracker ? engine::MakeFirecracker() : engine::MakeGvisor());
    };
    const std::string kept = CO_TRY(records_.Setting(kEngineSetting));
    const auto choice = CO_TRY(co_await ChooseEngine(engine, kept, surroundings_.kvm, try_engine));
    CO_TRY(records_.SetSetting(kEngineSetting, choice.engine));
    LogInfo("engine: {}, because {}", choice.engine, choice.reason);
    store_.PublishImageSoon(launcher_.installed().front());
    CO_TRY(builder_.Start());
    CO_TRY(co_await fleet_.Start());
    if (cluster_) co_await cluster_->Open();
    co_return Ok();
  }

  Task<Result<>> Answer(http::Exchange& exchange) {
    if (auto page = surroundings_.console.Answer(exchange))
      co_return co_await exchange.Reply(std::move(*page));
    const bool for_sandbox = ingress::Ingress::Takes(exchange);
    if (!for_sandbox && exchange.target.path == "/health")
      co_return co_await exchange.Reply(http::JsonResponse(200, {{"status", "ok"}}));
    if (!for_sandbox && exchange.target.path == "/ready")
      co_return co_await exchange.Reply(readiness_.Report(cluster_ && cluster_->draining()));
    if (!readiness_.started()) co_await readiness_.WaitUntilStarted();
    co_return co_await (for_sandbox ? ingress_.Serve(exchange, cluster_.get())
                                    : router_.Serve(exchange, cluster_.get()));
  }

  Task<Result<>> RunUntilStopped(http::Endpoint endpoint) {
    CO_TRY(co_await helper_.Call({slot::Verb::kPublish}));
    readiness_.Started();
    LogInfo("serving on port {} of {}; the console is at {}", endpoint.port(),
            endpoint.address().to_string(), surroundings_.console.host());
    const bool asked = co_await Race(stop_.Wait(), helper_.WaitForExit());
    if (asked) co_await Retire(stop_.caught() == SIGPWR);
    if (!asked) co_return Fail(Code::kInternal, "berth-helper has died; start the server again");
    LogInfo("stopping; {} sandboxes keep running",
            std::ranges::count(fleet_.Live(), records::State::kRunning,
                               &records::SandboxRecord::state));
    co_return Ok();
  }

  // An init system sends the same signal to restart a service as to shut the host down.
  Task<> Retire(bool pause) {
    readiness_.Stopping();
    if (!pause) {
      const auto answer = co_await helper_.Call({slot::Verb::kShuttingDown});
      pause = answer && answer->bytes == "yes";
    }
    if (cluster_ && (pause || drain_on_stop_)) {
      LogInfo("moving {} sandboxes to other nodes", fleet_.Live().size());
      const Result<> drained = co_await cluster_->Drain();
      if (!drained) LogError("cannot drain: {}", drained.error().message);
    } else if (pause) {
      LogInfo("the host is shutting down; pausing every sandbox");
    }
    co_await fleet_.Retire(pause);
  }

  Surroundings surroundings_;
  size_t max_connections_;
  bool drain_on_stop_;
  engine::HelperClient& helper_;
  Foundations foundations_;
  records::Records& records_;
  TlsFront front_;
  egress::Dialer dialer_;
  egress::Injector injector_;
  records::History history_;
  artifacts::Store store_;
  sandbox::Catalog catalog_;
  engine::Slots slots_;
  launch::Launcher launcher_;
  launch::Admission admission_;
  launch::Pool pool_;
  sandbox::Host host_;
  templates::Library library_;
  builder::Builder builder_;
  fleet::Fleet fleet_;
  ingress::Ingress ingress_;
  operations::Metrics metrics_;
  operations::Webhooks webhooks_;
  operations::Backup backup_;
  api::Router router_;
  std::unique_ptr<cluster::Cluster> cluster_;  // Null on a single machine.
  Readiness readiness_;
  StopSignal stop_;
};

// A node with the wrong file must not lock the operator out of all the others.
Result<> CheckKnowsKey(records::Tenants tenants, std::string_view lines) {
  if (!std::ranges::contains(TRY(tenants.KeysOf(records::kFirstTenant)), records::kFirstKey,
                             &records::KeyRecord::id))
    return {};
  for (const auto line : Split(lines, '\n')) {
    if (const auto key = TRY(tenants.FindKey(line)); key && key->id == records::kFirstKey)
      return {};
  }
  return Fail(Code::kConflict,
              "api-key-file lacks the cluster's key; give the file that the other nodes have, or "
              "to replace the key, put the old one on its second line");
}

Task<Result<>> ServeWith(const Settings& settings, const DataFolder& folder,
                         engine::HelperClient& helper, UniqueFd listener) {
  const http::Endpoint endpoint = http::LocalEndpoint(listener.get());
  Surroundings surroundings = CO_TRY(Surroundings::Read(settings, folder, endpoint));
  auto membership = CO_TRY(Membership::Read(settings, folder, surroundings));
  const std::string typed =
      settings.api_key_file.empty() ? "" : CO_TRY(ReadTyped(settings.api_key_file));
  std::optional<std::string> given;
  if (!settings.api_key_file.empty()) given = Cut(typed, '\n').first;
  const std::string key = CO_TRY(folder.DraftEnv(endpoint, surroundings.domain, given));
  records::Records records =
      CO_TRY(co_await Settle(folder, helper, membership ? &membership->records : nullptr));
  if (!CO_TRY(records.Setting(kMigratedSetting)).empty())
    co_return Fail(
        Code::kConflict,
        "this data folder has been moved to a cluster; give its database, or a new folder");
  // First, so that a node with the wrong master key changes nothing.
  Foundations foundations =
      CO_TRY(co_await Found(std::move(records), surroundings, std::move(membership)));
  if (foundations.membership) CO_TRY(CheckKnowsKey(foundations.records->tenants(), typed));
  CO_TRY(foundations.records->tenants().PutKey(
      {std::string(records::kFirstKey), std::string(records::kFirstTenant),
       "The key of the file env", api::kAdmin, Now()},
      key));
  auto gauge = CO_TRY(co_await launch::OpenMemoryGauge(helper));
  const Executor executor = co_await asio::this_coro::executor;
  foundations.bucket = CO_TRY(artifacts::Bucket::Open(
      executor, settings.bucket, *foundations.records, surroundings.egress, surroundings.trust));
  // Never destroyed, because that would destroy the running sandboxes.
  auto* server = new Server(executor, settings, std::move(surroundings), helper,
                            std::move(foundations), std::move(gauge));
  co_return co_await server->Run(std::move(listener), settings.engine);
}

}  // namespace

Result<> Serve(const Settings& settings) {
  SetLogFormat(settings.log_format == "json" ? LogFormat::kJson : LogFormat::kText);
  TRY(RequireRoot());
  const http::Endpoint endpoint = TRY(http::ParseEndpoint(settings.listen));
  const DataFolder folder = TRY(DataFolder::Lock(settings.data_folder));
  UniqueFd listener = TRY(http::Listen(endpoint));
  signal(SIGHUP, SIG_IGN);  // A login session that ends sends it along with SIGTERM.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  TRY(Check(setrlimit(RLIMIT_NOFILE, &descriptors), "raise the limit on descriptors"));
  auto helper = TRY(engine::HelperClient::Start(folder.path(), settings.helper));
  // Each call waits for this process, and should not also wait for the launches that refill the
  // pool.
  setpriority(PRIO_PROCESS, 0, -5);
  return RunWith(helper, ServeWith(settings, folder, helper, std::move(listener)));
}

}  // namespace berth::server
