#include "cli/serve.h"

#include "cli/config.h"
#include "http/server.h"
#include "server/maintenance.h"
#include "server/server.h"

namespace berth::cli {
namespace {

constexpr const char* kPackagedConfiguration = "/etc/berth/berth.toml";

// Options, each tied to a field whose present value is its default.
class Fields {
 public:
  explicit Fields(server::Settings& settings) {
    AddServing(settings);
    AddBucket(settings.bucket);
    AddCluster(settings.cluster);
    AddSandboxes(settings);
    AddTemplatesAndEgress(settings);
  }

  const std::vector<Option>& options() const { return options_; }

  void Apply(const Arguments& arguments) const {
    for (const auto& [name, set] : setters_) {
      if (arguments.Has(name)) set(arguments.List(name));
    }
  }

 private:
  void Add(Option option, std::function<void(const Words&)> set) {
    setters_[option.name()] = std::move(set);
    options_.push_back(std::move(option));
  }

  void Text(auto& field, Option option) {
    option.fallback = field;
    Add(std::move(option), [&field](const Words& values) { field = values.back(); });
  }

  // A default that depends on the host is for `help` to explain, in brackets.
  void Number(auto& field, std::string name, int64_t least, int64_t most, std::string help) {
    Option option{.form = name + " N", .help = help, .range = std::pair(least, most)};
    if constexpr (requires { std::to_string(field); }) {
      if (!help.ends_with(')')) option.fallback = std::to_string(field);
    }
    Add(option, [&field](const Words& values) { field = *ParseNumber<int64_t>(values.back()); });
  }

  void List(auto& field, Option option) {
    if (!field.empty()) option.fallback = field.front();
    Add(std::move(option), [&field](const Words& values) {
      field.clear();
      for (const std::string& value : values) {
        for (const auto item : Split(value, ',')) field.emplace_back(item);
      }
    });
  }

  void AddServing(server::Settings& to) {
    Text(to.data_folder, {"--data-dir FOLDER", "Where everything is kept"});
    Text(to.listen, {"--listen ADDRESS:PORT", "Where to serve HTTP and TLS"});
    Text(to.domain,
         {"--domain HOST", "What follows '<port>-<id>.' in a sandbox's host (localhost:PORT)"});
    Text(to.tls_certificate, {"--tls-cert FILE", "Your certificate chain, as PEM"});
    Text(to.tls_key, {"--tls-key FILE", "Its key, unless that is in the same file"});
    Number(to.max_connections, "--max-connections", 16, 1'000'000,
           "Clients' connections that may be open (10000, or fewer if descriptors are)");
    Text(to.log_format, {"--log-format FORMAT", "How the log is written", "", {"text", "json"}});
    Text(to.master_key_file,
         {"--master-key-file FILE", "The keys that seal secrets (master.key in the data folder)"});
    Text(to.api_key_file,
         {"--api-key-file FILE", "The operator's API key (one is made, and kept in env)"});
    Text(to.engine,
         {"--engine ENGINE", "What runs the sandboxes", "", {"auto", "gvisor", "firecracker"}});
    Text(to.helper.runsc, {"--runsc FILE", "Your own copy of gVisor's runsc"});
    Text(to.helper.firecracker, {.form = "--firecracker FILE",
                                 .help = "Your own Firecracker, beside its jailer",
                                 .variable = "BERTH_FIRECRACKER"});
    // It is for testing with a Firecracker that was built from source against glibc.
    Add({.form = "--unsafe-test-without-seccomp", .variable = "BERTH_TEST_NO_SECCOMP"},
        [&to](const Words&) { to.helper.allow_no_seccomp = true; });
    Number(to.start_seconds, "--start-seconds", 1, 600, "How long a guest may take to answer");
  }

  void AddBucket(artifacts::BucketSettings& to) {
    Text(to.url,
         {"--bucket URL", "Keep snapshots and images in S3, at https://HOST/BUCKET[/PREFIX]"});
    Text(to.region, {"--bucket-region NAME", "The bucket's region"});
    Number(to.cache_mib, "--cache-mib", 0, 1 << 30, "Disk that copies from the bucket may take");
  }

  void AddCluster(server::ClusterSettings& to) {
    Text(to.database,
         {.form = "--database URL",
          .help =
              "Be a node of the cluster whose records are at postgresql://USER:PASSWORD@HOST/NAME",
          .variable = "BERTH_DATABASE"});
    Text(to.database_ca,
         {"--database-ca FILE",
          "Require TLS of the database, with a certificate from these authorities"});
    Text(to.node, {"--node NAME", "This node's name (the host's)"});
    Text(to.peer_listen, {"--peer-listen ADDRESS:PORT", "Where other nodes reach this one"});
    Number(to.lease_seconds, "--lease-seconds", 3, 3600,
           "How long this node may be silent before it is taken for lost");
    Add({"--drain-on-stop", "Move its sandboxes to other nodes before it stops"},
        [&to](const Words&) { to.drain_on_stop = true; });
  }

  void AddSandboxes(server::Settings& to) {
    constexpr slot::Size kLeast = slot::kSmallest;
    constexpr slot::Size kMost = slot::kLargest;
    Number(to.base_size.vcpus, "--vcpus", kLeast.vcpus, kMost.vcpus,
           "Processors of a base sandbox");
    Number(to.base_size.memory_mib, "--memory-mib", kLeast.memory_mib, kMost.memory_mib,
           "Memory of a base sandbox");
    Number(to.base_size.disk_mib, "--disk-mib", kLeast.disk_mib, kMost.disk_mib,
           "Writable disk of a base sandbox");
    Number(to.max_size.vcpus, "--max-vcpus", kLeast.vcpus, kMost.vcpus,
           "Processors that a create may ask for");
    Number(to.max_size.memory_mib, "--max-memory-mib", kLeast.memory_mib, kMost.memory_mib,
           "Memory that a create may ask for");
    Number(to.idle_seconds, "--idle-seconds", 0, INT32_MAX,
           "Pause a new sandbox after this long without activity; 0 for never");
    Number(to.linger_seconds, "--linger-seconds", 0, INT32_MAX,
           "How long a paused sandbox also stays in memory");
    Number(to.history_hours, "--history-hours", 0, 1'000'000,
           "How long an ended sandbox's record and history are kept");
    Number(to.limits.memory_mib, "--memory-budget-mib", 128, 1 << 30,
           "Memory that all sandboxes may really hold (80% of the host's)");
    Number(to.limits.sandboxes, "--max-sandboxes", 1, 3500, "Sandboxes that may run at once");
    Number(to.limits.queue, "--queue-size", 1, 100'000,
           "Creates of one tenant that may wait; more get 429");
    Number(to.limits.queue_seconds, "--queue-seconds", 1, 600, "How long a create may wait");
    Number(to.limits.warm, "--pool-size", 0, 256, "Sandboxes to keep started ahead of need");
    Number(to.limits.spares, "--spare-slots", 0, 256,
           "Slots to keep prepared behind the pool (half as many)");
  }

  void AddTemplatesAndEgress(server::Settings& to) {
    List(to.preload, {"--preload TEMPLATE...", "A template to keep warm, or 'none'"});
    Number(to.builds.builds_at_once, "--max-builds", 1, 100, "Template builds that run at once");
    Number(to.builds.max_image_mib, "--max-image-mib", 1, 1 << 20,
           "The largest image or upload, unpacked");
    Number(to.builds.cache_mib, "--build-cache-mib", 0, 1 << 30,
           "Disk that cached build steps may take");
    List(to.registry_mirrors, {"--registry-mirror URL...",
                               "Where to pull docker.io's images, or another's as REGISTRY=URL"});
    List(to.egress_open, {"--egress-open CIDR...", "A closed range that sandboxes may reach"});
    List(to.egress_resolvers,
         {"--egress-resolver ADDRESS...", "A DNS server (those of /etc/resolv.conf)"});
    List(to.egress_cas, {"--egress-ca FILE...", "Further authorities to trust upstream"});
    Text(to.egress_proxy,
         {.form = "--egress-proxy URL",
          .help = "A proxy for all outbound traffic, as http://[user:password@]host:port",
          .variable = "BERTH_EGRESS_PROXY"});
    List(to.egress_no_proxy,
         {"--egress-no-proxy HOST...", "A range or host to reach without that proxy"});
  }

  std::vector<Option> options_;
  std::map<std::string, std::function<void(const Words&)>> setters_;
};

Result<server::Settings> ReadSettings(const Arguments& arguments, const fs::path& file) {
  server::Settings settings;
  const Fields fields(settings);
  std::vector<Option> keys = fields.options();
  std::erase_if(keys, [](const Option& option) { return option.help.empty(); });
  if (!file.empty()) fields.Apply(TRY(ReadConfiguration(file, keys)));
  fields.Apply(arguments);
  if (const auto listen = http::ParseEndpoint(settings.listen); !listen)
    return Fail(Code::kInvalidArgument, "listen: {}", listen.error().message);
  if (!settings.tls_key.empty() && settings.tls_certificate.empty())
    return Fail(Code::kInvalidArgument, "tls-key needs tls-cert; give both");
  return settings;
}

Result<int> Serve(const Arguments& arguments) {
  TRY(server::Serve(TRY(ReadSettings(arguments, arguments.Text("config")))));
  return 0;
}

Result<int> Migrate(const Arguments& arguments) {
  TRY(server::Migrate(TRY(ServerSettings(arguments))));
  return 0;
}

Result<int> Prune(const Arguments& arguments) {
  if (!arguments.Has("all"))
    return Fail(Code::kInvalidArgument, "this ends every sandbox; add --all to confirm");
  TRY(server::Prune(TRY(DataFolder(arguments))));
  return 0;
}

}  // namespace

std::vector<Option> ServerOptions(const Words& names, const std::vector<Option>& more) {
  server::Settings defaults;
  std::vector<Option> options = {
      {"--config FILE", "The server's configuration, if it exists", kPackagedConfiguration}};
  for (const Option& option : Fields(defaults).options()) {
    if (std::ranges::contains(names, option.name())) options.push_back(option);
  }
  options.append_range(more);
  return options;
}

Result<server::Settings> ServerSettings(const Arguments& arguments) {
  if (arguments.Has("config")) return ReadSettings(arguments, arguments.Text("config"));
  const bool packaged = access(kPackagedConfiguration, R_OK) == 0;
  return ReadSettings(arguments, packaged ? kPackagedConfiguration : "");
}

Result<fs::path> DataFolder(const Arguments& arguments) {
  return TRY(ServerSettings(arguments)).data_folder;
}

Commands ServeCommands() {
  server::Settings defaults;
  std::vector<Option> options = Fields(defaults).options();
  options.insert(options.begin(),
                 {"--config FILE", "A TOML file whose keys are these options, which override it"});
  return {{"serve",
           "Run the server in the foreground, as root",
           options,
           {"sudo berth serve --config /etc/berth/berth.toml",
            "sudo berth serve --data-dir /srv/berth --listen 127.0.0.1:7861"},
           Serve},
          {"migrate",
           "Move a stopped server's records and files to a cluster's database and bucket",
           ServerOptions(
               {"data-dir", "database", "database-ca", "bucket", "bucket-region", "egress-ca"}),
           {"sudo -E berth migrate --database postgresql://berth@db/berth --bucket "
            "https://s3.example.com/berth"},
           Migrate},
          {"prune",
           "End a stopped server's sandboxes, and remove what they left on the host",
           ServerOptions({"data-dir"}, {{"--all", "Confirm that all are to end, paused ones too"}}),
           {"sudo berth prune --all"},
           Prune}};
}

}  // namespace berth::cli
