// berth: the server and its command line.
#include <CLI/CLI.hpp>
#include <csignal>

#include "cli/image.h"
#include "cli/run.h"
#include "cli/selftest.h"
#include "server/server.h"

namespace berth::cli {
namespace {

void AddList(CLI::App* serve, const char* name, auto& list, const char* description) {
  serve->add_option(name, list, description)->delimiter(',')->default_str("");
}

void AddNetworkOptions(CLI::App* serve, server::Settings& settings) {
  serve->add_option("--domain", settings.domain,
                    "What follows '<port>-<id>.' in a sandbox's host [localhost:PORT]");
  CLI::Option* certificate =
      serve->add_option("--tls-cert", settings.tls_certificate, "Your certificate chain, as PEM");
  serve->add_option("--tls-key", settings.tls_key, "Its key, unless that is in the same file")
      ->needs(certificate);
  serve->add_option("--master-key-file", settings.master_key_file,
                    "The keys that secrets are sealed with [master.key in the data folder]");
  AddList(serve, "--egress-open", settings.egress_open,
          "A closed range that sandboxes may reach, as a CIDR");
  AddList(serve, "--egress-resolver", settings.egress_resolvers,
          "A DNS server, as ADDRESS[:PORT] [those of /etc/resolv.conf]");
  AddList(serve, "--egress-ca", settings.egress_cas,
          "A file of further authorities to trust upstream");
  serve
      ->add_option("--egress-proxy", settings.egress_proxy,
                   "An HTTP proxy for all outbound traffic, as http://[user:password@]host:port")
      ->envname("BERTH_EGRESS_PROXY");
  AddList(serve, "--egress-no-proxy", settings.egress_no_proxy,
          "A range or host to reach without that proxy");
}

void AddTemplateOptions(CLI::App* serve, server::Settings& settings) {
  AddList(serve, "--preload", settings.preload,
          "A template to keep warm from the start, or 'none' [code-interpreter-v1]");
  AddList(serve, "--registry-mirror", settings.registry_mirrors,
          "Where to pull a registry's images, as [REGISTRY=]URL; docker.io's by default");
  serve
      ->add_option("--max-builds", settings.builds.builds_at_once,
                   "Template builds that run at once")
      ->check(CLI::Range(1, 100));
  serve
      ->add_option("--max-image-mib", settings.builds.max_image_mib,
                   "The largest image or upload, unpacked")
      ->check(CLI::Range(1, 1 << 20));
  serve
      ->add_option("--build-cache-mib", settings.builds.cache_mib,
                   "Disk that cached build steps may take")
      ->check(CLI::Range(0, 1 << 30));
}

CLI::App* AddServe(CLI::App& app, server::Settings& settings) {
  CLI::App* serve = app.add_subcommand("serve", "Run the server in the foreground, as root");
  const CLI::Range vcpus(slot::kSmallest.vcpus, slot::kLargest.vcpus);
  const CLI::Range memory(slot::kSmallest.memory_mib, slot::kLargest.memory_mib);
  serve->option_defaults()->always_capture_default();
  serve->add_option("--data-dir", settings.data_folder, "Where everything is kept");
  serve->add_option("--listen", settings.listen, "The address and port to serve on");
  serve
      ->add_option("--max-connections", settings.max_connections,
                   "Clients' connections that may be open; more close the idlest")
      ->check(CLI::Range(16, 1'000'000));
  serve->add_option("--engine", settings.engine, "What runs the sandboxes")
      ->check(CLI::IsMember({"auto", "gvisor", "firecracker"}));
  serve->add_option("--runsc", settings.helper.runsc, "Your own copy of gVisor's runsc");
  serve
      ->add_option("--firecracker", settings.helper.firecracker,
                   "Your own Firecracker, beside its jailer")
      ->envname("BERTH_FIRECRACKER");
  // Hidden: it is for testing with a Firecracker that was built from source against glibc.
  serve->add_flag("--unsafe-test-without-seccomp", settings.helper.allow_no_seccomp)
      ->envname("BERTH_TEST_NO_SECCOMP")
      ->group("");
  serve
      ->add_option("--start-seconds", settings.start_seconds, "How long a guest may take to answer")
      ->check(CLI::Range(1, 600));
  serve->add_option("--vcpus", settings.base_size.vcpus, "Processors of a base sandbox")
      ->check(vcpus);
  serve->add_option("--memory-mib", settings.base_size.memory_mib, "Memory of a base sandbox")
      ->check(memory);
  serve->add_option("--disk-mib", settings.base_size.disk_mib, "Writable disk of a base sandbox")
      ->check(CLI::Range(slot::kSmallest.disk_mib, slot::kLargest.disk_mib));
  serve->add_option("--max-vcpus", settings.max_size.vcpus, "Processors that a create may ask for")
      ->check(vcpus);
  serve
      ->add_option("--max-memory-mib", settings.max_size.memory_mib,
                   "Memory that a create may ask for")
      ->check(memory);
  serve
      ->add_option("--memory-budget-mib", settings.limits.memory_mib,
                   "Memory that all sandboxes may really hold")
      ->check(CLI::Range(128, 1 << 30));
  serve
      ->add_option("--idle-seconds", settings.idle_seconds,
                   "Pause a new sandbox after this long without activity; 0 for never")
      ->check(CLI::NonNegativeNumber);
  serve
      ->add_option("--linger-seconds", settings.linger_seconds,
                   "How long a paused sandbox also stays in memory")
      ->check(CLI::NonNegativeNumber);
  serve
      ->add_option("--history-hours", settings.history_hours,
                   "How long an ended sandbox's record and history are kept")
      ->check(CLI::Range(0, 1'000'000));
  serve->add_option("--pool-size", settings.limits.warm, "Sandboxes to keep started ahead of need")
      ->check(CLI::Range(0, 256));
  serve
      ->add_option("--spare-slots", settings.limits.spares,
                   "Slots to keep prepared behind the pool [half of it]")
      ->check(CLI::Range(0, 256));
  serve->add_option("--max-sandboxes", settings.limits.sandboxes, "Sandboxes that may run at once")
      ->check(CLI::Range(1, 3500));
  serve
      ->add_option("--queue-size", settings.limits.queue,
                   "Creates of one tenant that may wait; more get 429")
      ->check(CLI::Range(1, 100'000));
  serve->add_option("--queue-seconds", settings.limits.queue_seconds, "How long a create may wait")
      ->check(CLI::Range(1, 600));
  AddNetworkOptions(serve, settings);
  AddTemplateOptions(serve, settings);
  return serve;
}

// Collects the options as words for the Python package.
CLI::App* AddSelftest(CLI::App& app, std::vector<std::string>& words) {
  CLI::App* selftest =
      app.add_subcommand("selftest", "Check, as root, that this host's sandboxes are contained");
  const auto add_choice = [&](const std::string& name, const char* description,
                              const std::vector<std::string>& choices) {
    const auto pass = [&words, name](const std::string& to) { words.push_back(name + "=" + to); };
    selftest->add_option_function<std::string>(name, pass, description)
        ->check(CLI::IsMember(choices));
  };
  const auto add_flag = [&](const char* name, const char* description) {
    return selftest->add_flag_callback(
        name, [&words, name] { words.emplace_back(name); }, description);
  };
  add_choice("--engine", "What runs the sandboxes [auto]", {"auto", "gvisor", "firecracker"});
  add_choice("--only", "Run one family of checks",
             {"host", "neighbours", "api", "egress", "secrets", "clones", "exhaustion"});
  add_flag("--json", "Print the report as JSON");
  // Hidden: it is for testing that the checks can fail.
  add_flag("--unguarded", "")->group("");
  return selftest;
}

Result<int> Main(int argc, char** argv) {
  CLI::App app("Berth runs untrusted code in sandboxes, for E2B's SDKs.", "berth");
  app.set_version_flag("--version", "berth " BERTH_VERSION);
  app.require_subcommand(1);
  server::Settings settings;
  const CLI::App* serve = AddServe(app, settings);

  CLI::App* prune = app.add_subcommand("prune",
                                       "With the server stopped, end its sandboxes, paused ones "
                                       "too, and remove what they left on the host");
  prune->add_option("--data-dir", settings.data_folder, "The server's data folder")
      ->capture_default_str();
  prune->add_flag("--all")->description("Confirms that every sandbox is to end")->required();

  std::vector<std::string> command;
  CLI::App* run =
      app.add_subcommand("run", "Run a command in a new sandbox, with no input, for up to an hour");
  run->add_option("command", command, "A line for bash, or a program and its arguments")
      ->required();
  run->positionals_at_end();
  run->footer(
      "It finds the server through E2B_API_URL and E2B_API_KEY.\n"
      "Example: berth run -- python -c 'print(6 * 7)'");

  std::string name;
  fs::path file;
  CLI::App* load =
      app.add_subcommand("image", "Images for templates to start from")
          ->require_subcommand(1)
          ->add_subcommand("load", "Send the server an archive from `docker save`, or an OCI one");
  load->add_option("name", name, "What builds will call the image")->required();
  load->add_option("file", file, "The archive; without it, standard input");
  load->footer("Example: docker save app:1 | berth image load app:1");

  std::vector<std::string> selftest_options;
  const CLI::App* selftest = AddSelftest(app, selftest_options);

  CLI11_PARSE(app, argc, argv);
  if (*selftest) return Selftest(selftest_options);
  if (*load) return LoadImage(name, file);
  if (*run) return RunInNewSandbox(command);
  TRY(*serve ? server::Serve(settings) : server::Prune(settings.data_folder));
  return 0;
}

}  // namespace
}  // namespace berth::cli

int main(int argc, char** argv) {
  signal(SIGPIPE, SIG_IGN);
  const auto exit_code = berth::Caught([&] { return berth::cli::Main(argc, argv); });
  if (!exit_code) fmt::print(stderr, "berth: {}\n", berth::Printable(exit_code.error().message));
  return exit_code.value_or(1);
}
