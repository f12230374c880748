#include "cli/selftest.h"

#include <sched.h>

#include <array>
#include <cstdlib>

#include "base/defer.h"
#include "base/fd.h"
#include "base/spawn.h"

namespace berth::cli {
namespace {

constexpr auto kPackage = std::to_array<std::pair<std::string_view, std::string_view>>({
#include "embedded.inc"
});

// The package owns the folder from here on, unless this Python is too old to load it.
constexpr const char* kLoader = R"(import shutil, sys
if sys.version_info < (3, 11):
    shutil.rmtree(sys.argv[1])
    sys.exit("berth: selftest needs Python 3.11 or later")
sys.path.insert(0, sys.argv[1])
from selftest.main import main
sys.exit(main()))";

// Becomes the Python package selftest/, in namespaces of its own. It returns only if that fails.
Result<int> Selftest(const Arguments& given) {
  if (geteuid() != 0) return Fail(Code::kInvalidArgument, "selftest needs root; use sudo");
  if (unshare(CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) != 0) return FailErrno("make namespaces");

  // Beside the images by default, which the server then links to and need not copy.
  const fs::path program = fs::read_symlink("/proc/self/exe");
  const char* chosen = std::getenv("TMPDIR");
  const fs::path parent = chosen && *chosen ? fs::canonical(chosen) : program.parent_path();
  std::string home = parent / "berth-selftest-XXXXXX";
  if (!mkdtemp(home.data())) return FailErrno("make a folder in {}", parent.string());
  const Defer remove([&] {
    std::error_code ignored;
    fs::remove_all(home, ignored);
  });
  const fs::path package = fs::path(home) / "selftest";
  fs::create_directory(package);
  for (const auto& [name, text] : kPackage) TRY(WriteFile(package / name, text));

  std::vector<std::string> words = {"python3", "-I", "-B", "-c", kLoader, home, program};
  for (const char* name : {"engine", "only"}) {
    if (given.Has(name)) words.push_back(fmt::format("--{}={}", name, given.Text(name)));
  }
  for (const char* name : {"json", "unguarded"}) {
    if (given.Has(name)) words.push_back(fmt::format("--{}", name));
  }
  execvp(words[0].c_str(), CStrings(words).data());
  return FailErrno("run python3");
}

}  // namespace

Commands SelftestCommands() {
  return {{"selftest",
           "Check, as root, that this host's sandboxes are contained",
           {{"--engine ENGINE", "What runs them", "auto", {"auto", "gvisor", "firecracker"}},
            {.form = "--only FAMILY",
             .help = "Run one family of checks",
             .choices = {"host", "neighbours", "api", "egress", "secrets", "clones", "exhaustion"}},
            {"--json", "Print the report as JSON"},
            {"--unguarded"}},  // It is for testing that the checks can fail.
           {"sudo berth selftest", "sudo berth selftest --only egress --json"},
           Selftest}};
}

}  // namespace berth::cli
