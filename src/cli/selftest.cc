#include "cli/selftest.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/defer.h"
#include "base/fd.h"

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

}  // namespace

Result<int> Selftest(const std::vector<std::string>& options) {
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
  words.insert(words.end(), options.begin(), options.end());
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execvp(arguments[0], arguments.data());
  return FailErrno("run python3");
}

}  // namespace berth::cli
