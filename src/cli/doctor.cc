#include "cli/doctor.h"

#include <fmt/ranges.h>
#include <netdb.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <set>

#include "artifacts/bucket.h"
#include "cli/config.h"
#include "cli/output.h"
#include "cli/serve.h"
#include "cli/trial.h"
#include "http/client.h"
#include "server/data_folder.h"
#include "server/surroundings.h"

namespace berth::cli {
namespace {

using server::Settings;

constexpr std::string_view kFine = "ok";
constexpr std::string_view kWarning = "warning";
constexpr std::string_view kFault = "fault";
constexpr const char* kServiceKeys = "/etc/berth/aws.env";  // The unit's EnvironmentFile.

struct Finding {
  std::string_view status;
  std::string detail;
  std::string mend;
};

// By a word of a starting server's complaint. The first that matches is taken.
constexpr std::pair<std::string_view, std::string_view> kRemedies[] = {
    {"cgroup controller",
     "Mount the cgroups writable, and take cgroup_disable off the kernel's command line. "
     "A container must be privileged"},
    {"nftables", "Run `sudo modprobe nft_tproxy`, or use your distribution's own kernel"},
    {"user namespaces", "Run `sudo sysctl user.max_user_namespaces=65536`"},
    {"veth", "Run `sudo modprobe veth`, or use your distribution's own kernel"},
    {"the kernel refused", "Run Berth as the host's root, or in a privileged container"},
    {"Firecracker", "Turn virtualization on and run `sudo modprobe kvm`, or set engine to gvisor"},
    {"make a folder", "Set TMPDIR to a folder with 4 GiB of room"},
    {"", "Correct the setting or the file that it names"}};

std::string KernelValue(const fs::path& file) {
  return std::string(Trim(ReadFile(file).value_or("")));
}

Finding CheckRoot() {
  if (geteuid() == 0) return {kFine, "running as root"};
  return {kFault, "without root, the data folder, the server and the engine go unchecked",
          "Run `sudo berth doctor`"};
}

Finding CheckKernel() {
  utsname system{};
  uname(&system);
  const std::string name = fmt::format("Linux {}", &system.release[0]);
  if (strverscmp(system.release, "5.10") >= 0) return {kFine, name};
  return {kFault, name + " is too old", "Boot Linux 5.10 or later"};
}

Finding CheckFiles(const Settings& settings) {
  const fs::path& folder = settings.helper.programs;
  Words missing = {"berth-helper", "berth-guest", "console/index.html"};
  if (settings.helper.runsc.empty()) missing.emplace_back("runsc");
  for (const auto name : slot::kBuiltInTemplates)
    missing.push_back(fmt::format("images/{}.erofs", name));
  std::erase_if(missing, [&](const auto& name) { return !access((folder / name).c_str(), F_OK); });
  if (missing.empty()) return {kFine, "all are in " + folder.native()};
  return {kFault, fmt::format("{} lacks {}", folder.native(), fmt::join(missing, ", ")),
          "Install the package again, or run `sudo scripts/build` in a clone"};
}

Finding CheckEngine(const Settings& settings) {
  const auto choice = TryServer(settings);
  if (choice && !choice->contains("cannot run")) return {kFine, "a guest booted on " + *choice};
  if (choice) {
    return {kWarning, "a guest booted on " + *choice,
            "For microVMs, use a host with KVM, and build Berth there. Else set engine to gvisor"};
  }
  const std::string& complaint = choice.error().message;
  const auto* remedy = std::ranges::find_if(
      kRemedies, [&](const auto& row) { return complaint.contains(row.first); });
  return {kFault, "a trial server did not start: " + complaint, std::string(remedy->second)};
}

// Gives the process of the server that holds it, or 0.
Result<pid_t> InspectDataFolder(const Settings& settings) {
  const fs::path& path = settings.data_folder;
  if (!fs::exists(path)) return 0;
  const bool had_lock = fs::exists(path / "lock");
  const auto folder = server::DataFolder::Lock(path);
  if (!folder) {
    const auto holder = ParseNumber<pid_t>(Trim(ReadFile(path / "lock").value_or("")));
    if (holder && folder.error().code == Code::kConflict) return *holder;
    return Failure(folder.error());
  }
  if (!had_lock) fs::remove(path / "lock");
  if (settings.master_key_file.empty() && fs::exists(path / "env")) TRY(folder->MasterKeyFile());
  return 0;
}

Finding CheckDataFolder(const fs::path& path, const Result<pid_t>& holder) {
  if (!holder) {
    return {kFault, holder.error().message,
            holder.error().code == Code::kPermissionDenied
                ? fmt::format("Run `sudo chown root: {0} && sudo chmod 700 {0}`", path.native())
                : "Mend that, or set data-dir to a new folder"};
  }
  for (const fs::path& file : {path / "env", path / "master.key"}) {
    if (fs::exists(file) &&
        (fs::status(file).permissions() & fs::perms::others_all) != fs::perms::none) {
      return {kWarning, file.native() + " holds a key, and is open to every user",
              fmt::format("Run `sudo chmod 600 {}`", file.native())};
    }
  }
  return {kFine, path.native() + (fs::exists(path) ? "" : " will be made at the first start")};
}

Task<Result<>> AskIfReady(fs::path env_file) {
  const std::string url = CO_TRY(ReadEnvFile(env_file))["E2B_API_URL"];
  const auto endpoint = CO_TRY(http::ParseEndpoint(url.substr(url.rfind('/') + 1)));
  const Executor executor = co_await asio::this_coro::executor;
  http::Client client([&] { return http::Connect(Socket(executor), endpoint); });
  const auto reply = CO_TRY(co_await client.Fetch({"GET", "/ready", {{"Host", "localhost"}}}));
  if (reply.status == 200) co_return Ok();
  co_return Fail(Code::kUnavailable, "{}", Plain(At(CO_TRY(ParseObject(reply.body)), "/message")));
}

Finding CheckServer(const Settings& settings, pid_t holder) {
  if (holder == 0) {
    return {kWarning, "none is running on " + settings.data_folder.native(),
            "Run `sudo systemctl start berth`, or `sudo scripts/start` in a clone"};
  }
  asio::io_context loop;
  std::optional<Result<>> ready;
  Run(loop, StoreIn(ready, WithTimeout(std::chrono::seconds(3), "asking it",
                                       AskIfReady(settings.data_folder / "env"))));
  if (*ready) return {kFine, fmt::format("process {} is ready", holder)};
  return {kFault, fmt::format("process {} is not ready: {}", holder, ready->error().message),
          "Read `sudo journalctl -u berth`, or serve.log in the data folder, and restart it"};
}

Finding CheckDatabase(const Settings& settings) {
  if (settings.bucket.url.empty()) return {kFault, "a database needs a bucket", "Set bucket too"};
  const Result<> reached =
      records::Records::Probe(settings.cluster.database, settings.cluster.database_ca);
  if (reached) return {kFine, "it lets the server in"};
  return {kFault, reached.error().message, "Correct database and database-ca, or start it"};
}

Task<Result<>> ProbeBucket(Settings settings) {
  if (fs::exists(kServiceKeys) && getenv("AWS_ACCESS_KEY_ID") == nullptr) {
    for (const auto& [name, value] : CO_TRY(ReadEnvFile(kServiceKeys)))
      setenv(name.c_str(), value.c_str(), /*overwrite=*/1);
  }
  co_return co_await artifacts::Bucket::Probe(settings.bucket, CO_TRY(server::ReadEgress(settings)),
                                              CO_TRY(server::ReadTrust(settings)));
}

Finding CheckBucket(const Settings& settings) {
  asio::io_context loop;
  std::optional<Result<>> reached;
  Run(loop, StoreIn(reached, ProbeBucket(settings)));
  if (*reached) return {kFine, settings.bucket.url + " can be read"};
  return {kFault, reached->error().message,
          fmt::format("Correct bucket, or the keys in {}, or start it", kServiceKeys)};
}

Finding CheckPort(const Settings& settings, bool is_running) {
  const auto endpoint = http::ParseEndpoint(settings.listen);
  if (!endpoint) return {kFault, endpoint.error().message, "Set listen to ADDRESS:PORT"};
  if (!is_running) {
    if (const auto socket = http::Listen(*endpoint); !socket) {
      return {kFault, socket.error().message,
              "Change the setting listen, or stop what `sudo ss -ltnp` shows on that port"};
    }
  }
  if (endpoint->address().is_loopback() || !settings.tls_certificate.empty())
    return {kFine, settings.listen};
  return {kWarning, settings.listen + " is open to other machines, and has no certificate",
          "Set tls-cert and tls-key, or listen on 127.0.0.1"};
}

Finding CheckDisk(const Settings& settings) {
  fs::path folder = fs::absolute(settings.data_folder);
  while (access(folder.c_str(), F_OK) != 0) folder = folder.parent_path();
  const auto free = static_cast<int64_t>(fs::space(folder).available);
  const std::string detail = fmt::format("{} free in {}", Size(free), folder.native());
  if (free >> 20 >= settings.base_size.disk_mib) return {kFine, detail};
  return {free >> 20 < 128 ? kFault : kWarning, detail + ", which one sandbox could fill",
          "Make room, lower disk-mib, or move data-dir to a larger file system"};
}

// A process of 0 is this one, whose limit a server started from the same shell would have.
Finding CheckDescriptors(const Settings& settings, pid_t process) {
  rlimit limit{};
  if (prlimit(process, RLIMIT_NOFILE, nullptr, &limit) < 0) getrlimit(RLIMIT_NOFILE, &limit);
  const std::string detail = fmt::format("{} files may be open", limit.rlim_max);
  // Four for each connection, as the server reckons, and as many for each sandbox.
  const auto wanted = 4 * std::max<rlim_t>(settings.max_connections, settings.limits.sandboxes);
  if (limit.rlim_max >= wanted) return {kFine, detail};
  return {kWarning, fmt::format("{}, and a full server needs {}", detail, wanted),
          "Raise LimitNOFILE with `sudo systemctl edit berth`, or run `ulimit -n 524288` as root"};
}

Finding CheckNames(const Settings& settings) {
  const std::string domain(settings.domain.empty() ? "localhost" : Cut(settings.domain, ':').first);
  addrinfo* found = nullptr;
  if (getaddrinfo(("80-sandbox." + domain).c_str(), nullptr, nullptr, &found) == 0) {
    freeaddrinfo(found);
    return {kFine, fmt::format("*.{} resolves", domain)};
  }
  return {kWarning, fmt::format("*.{} does not resolve, so SDKs cannot reach ports", domain),
          domain == "localhost" ? "Run `sudo apt install libnss-myhostname`"
                                : "Point a wildcard DNS record at this host"};
}

Finding CheckSharing() {
  Words shared;
  Words steps;
  const auto note = [&](bool on, const char* what, const char* step) {
    if (!on) return;
    shared.emplace_back(what);
    steps.emplace_back(step);
  };
  note(KernelValue("/sys/devices/system/cpu/smt/active") == "1", "SMT", "boot with nosmt");
  note(KernelValue("/proc/swaps").contains('\n'), "swap", "run `sudo swapoff -a`");
  note(KernelValue("/sys/kernel/mm/ksm/run") == "1", "samepage merging",
       "write 2 to /sys/kernel/mm/ksm/run");
  if (shared.empty()) return {kFine, "SMT, swap and samepage merging are off"};
  return {kWarning, fmt::format("sandboxes could spy through {}", fmt::join(shared, ", ")),
          fmt::format("If tenants may attack each other, {}", fmt::join(steps, "; "))};
}

Finding CheckProcessor() {
  std::set<std::string> open;
  std::error_code absent;
  for (const auto& file :
       fs::directory_iterator("/sys/devices/system/cpu/vulnerabilities", absent)) {
    if (KernelValue(file).starts_with("Vulnerable")) open.insert(file.path().filename());
  }
  if (open.empty()) return {kFine, "the kernel reports no flaw without a mitigation"};
  return {kWarning, fmt::format("it is open to {}", fmt::join(open, ", ")),
          "Update the kernel and the microcode, and boot without mitigations=off"};
}

using Findings = std::vector<std::pair<std::string_view, Finding>>;

Findings Examine(const Arguments& arguments) {
  Findings all = {{"root", CheckRoot()},
                  {"kernel", CheckKernel()},
                  {"processor", CheckProcessor()},
                  {"sharing", CheckSharing()}};
  const auto passes = [&](std::string_view name, Finding finding) {
    return all.emplace_back(name, std::move(finding)).second.status != kFault;
  };
  const auto settings = ServerSettings(arguments);
  if (!passes("configuration", settings ? Finding{kFine, "every key and value is known"}
                                        : Finding{kFault, settings.error().message,
                                                  "Correct it; the other checks depend on it"})) {
    return all;
  }
  const bool installed = passes("files", CheckFiles(*settings));
  passes("disk", CheckDisk(*settings));
  passes("names", CheckNames(*settings));
  if (geteuid() != 0) return all;

  if (installed) passes("engine", CheckEngine(*settings));
  if (!settings->cluster.database.empty()) passes("database", CheckDatabase(*settings));
  if (!settings->bucket.url.empty()) passes("bucket", CheckBucket(*settings));
  const Result<pid_t> holder = InspectDataFolder(*settings);
  if (!passes("data-folder", CheckDataFolder(settings->data_folder, holder))) return all;
  passes("descriptors", CheckDescriptors(*settings, *holder));
  passes("port", CheckPort(*settings, *holder != 0));
  passes("server", CheckServer(*settings, *holder));
  return all;
}

Result<int> Doctor(const Arguments& arguments) {
  json::array rows;
  std::map<std::string_view, int> counts;
  for (const auto& [name, finding] : Examine(arguments)) {
    ++counts[finding.status];
    rows.push_back(json::object{{"check", name},
                                {"status", finding.status},
                                {"detail", finding.detail},
                                {"mend", finding.mend}});
    if (arguments.Has("json")) continue;
    Say(fmt::format("{:9}{:15}{}", finding.status, name, finding.detail));
    if (!finding.mend.empty()) Say(fmt::format("{:24}{}.", "", finding.mend));
  }
  PrintOutcome(arguments, rows,
               fmt::format("Faults: {}. Warnings: {}.", counts[kFault], counts[kWarning]));
  return counts[kFault] > 0 ? 1 : 0;
}

}  // namespace

Commands DoctorCommands() {
  return {{"doctor",
           "Check this host and its server, and say how to mend each finding",
           ServerOptions({"data-dir", "listen", "engine"}, {kJson}),
           {"sudo berth doctor", "sudo berth doctor --data-dir /srv/berth --json"},
           Doctor}};
}

}  // namespace berth::cli
