#include "cli/backup.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/signal_set.hpp>

#include "base/defer.h"
#include "base/random.h"
#include "base/spawn.h"
#include "cli/api_client.h"
#include "cli/serve.h"
#include "server/data_folder.h"

namespace berth::cli {
namespace {

constexpr const char* kPath = "/berth/v1/backup";
constexpr const char* kRecords = "server/records.db";

int caught_signal = 0;

Handler Interruptible(Handler handler) {
  return [handler](const Arguments& arguments) -> Result<int> {
    Result<int> outcome = handler(arguments);
    if (!outcome && caught_signal != 0) return 128 + caught_signal;
    return outcome;
  };
}

Result<fs::path> FolderOfRoot(const Arguments& arguments) {
  TRY(server::RequireRoot());
  return fs::absolute(TRY(DataFolder(arguments)));
}

void RemoveTree(const fs::path& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

// A signal ends tar too, and the caller then tidies up.
Result<> RunTar(const Words& arguments, int input, int output) {
  const UniqueFd errors = TRY(Own(memfd_create("errors", MFD_CLOEXEC), "run tar"));
  Words words = {"/bin/tar", "--use-compress-program=zstd -1 -T0", "--numeric-owner"};
  words.append_range(arguments);
  asio::io_context loop;
  asio::signal_set signals(loop, SIGINT, SIGTERM, SIGHUP);
  const pid_t tar = TRY(Spawn({words, {"PATH=/usr/bin:/bin"}, {input, output, errors.get()}}));
  asio::posix::stream_descriptor ended(loop, TRY(OpenProcess(tar)).Release());
  ended.async_wait(asio::posix::descriptor_base::wait_read, [&](auto) { loop.stop(); });
  signals.async_wait([&](auto, int number) {
    caught_signal = number;
    kill(-tar, SIGKILL);
  });
  loop.run();
  int status = 0;
  TRY(Check(TEMP_FAILURE_RETRY(waitpid(tar, &status, 0)), "wait for tar"));
  // 1 is for a file that changed. These never do, but a new link to one changes its ctime.
  if (WIFEXITED(status) && WEXITSTATUS(status) <= 1) return {};
  const std::string text = TRY(ReadFrom(errors.get()));
  return Fail(Code::kInternal, "{}", Cut(Trim(text), '\n').first);
}

// The server is not trusted to name a path, nor its folder to have no links.
Result<Words> NamesIn(const json::value& held, std::string_view field) {
  Words names = TRY(Required<Words>(held.as_object(), field));
  for (const std::string& name : names) {
    if (!IsWord(name, "-_")) return Fail(Code::kInternal, "the server named the file '{}'", name);
  }
  return names;
}

Result<> LinkFromServer(const fs::path& folder, const std::string& name, const fs::path& link) {
  const UniqueFd server = TRY(Open(folder / "server", O_PATH));
  const open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  const UniqueFd file =
      TRY(Own(syscall(SYS_openat2, server.get(), name.c_str(), &how, sizeof how), "open " + name));
  fs::create_directories(link.parent_path());
  return Check(linkat(file.get(), "", AT_FDCWD, link.c_str(), AT_EMPTY_PATH), "keep {}", name);
}

Result<> Archive(const fs::path& folder, const json::value& held, int output) {
  const fs::path staged = folder / "backing-up";
  RemoveTree(staged);
  TRY(Check(mkdir(staged.c_str(), 0700), "create {}", staged.native()));
  const Defer unstage([&] { RemoveTree(staged); });
  TRY(LinkFromServer(folder, "backup.db", staged / kRecords));
  for (const std::string& name : TRY(NamesIn(held, "uploads")))
    TRY(LinkFromServer(folder, "uploads/" + name, staged / "server/uploads" / name));

  std::string names;
  for (const char* name : {"env", "master.key", "localhost-ca.pem"}) {
    if (fs::exists(folder / name)) names += fmt::format("{}\n", name);
  }
  for (const std::string& name : TRY(NamesIn(held, "artifacts")))
    names += fmt::format("host/artifacts/{}\n", name);
  TRY(WriteFile(staged / "names", names));
  return RunTar({"--create", "--sparse", "--warning=no-file-changed", "--directory", staged,
                 "server", "--directory", folder, "--files-from=-"},
                TRY(Open(staged / "names", O_RDONLY)).get(), output);
}

Result<int> BackUp(const Arguments& arguments) {
  const fs::path folder = TRY(FolderOfRoot(arguments));
  const fs::path file = fs::absolute(arguments.Text("file"));
  if (fs::exists(fs::symlink_status(file)))
    return Fail(Code::kAlreadyExists, "{} exists already; choose another name", file.native());
  if (!fs::is_directory(file.parent_path()))
    return Fail(Code::kNotFound, "there is no folder {}; make it", file.parent_path().native());
  if (!fs::exists(folder / "server"))  // A cluster's node has no records, and says why it refuses.
    return Fail(Code::kNotFound, "{} is not a Berth data folder; pass --data-dir", folder.native());
  if (flock(TRY(Open(folder / "lock", O_RDONLY)).get(), LOCK_SH | LOCK_NB) == 0)
    return Fail(Code::kUnavailable, "the server is not running; start it, or copy the data folder");
  const UniqueFd turn = TRY(Open(folder, O_RDONLY));
  if (flock(turn.get(), LOCK_EX | LOCK_NB) < 0)
    return Fail(Code::kConflict, "another backup is being made; wait for it");

  const fs::path draft = file.native() + ".part-" + RandomId(6);
  const UniqueFd output = TRY(Open(draft, O_WRONLY | O_CREAT | O_EXCL));
  const Defer discard([&] { unlink(draft.c_str()); });
  const auto api = TRY(Api::Open({.given = {{"env-file", {folder / "env"}}}}));
  api->CatchSignals();
  const Defer release([&] {
    api->ForgetInterrupt();
    if (api->caught() != 0) caught_signal = api->caught();
    std::ignore = api->Call("DELETE", kPath);
  });
  json::value held;
  {
    const Progress progress("Backing up");
    held = TRY(api->Call("POST", kPath));
    TRY(Archive(folder, held, output.get()));
    TRY(Check(fsync(output.get()), "sync {}", draft.native()));
    fs::rename(draft, file);
    TRY(Check(fsync(TRY(Open(file.parent_path(), O_RDONLY)).get()), "sync {}", file.native()));
  }

  const json::object& lost = held.at("lost").as_object();
  for (const auto& [id, reason] : lost)
    Complain(fmt::format("sandbox {} is not in the backup: {}", std::string(id), Plain(reason)));
  const json::value bytes = fs::file_size(file);
  PrintOutcome(arguments,
               json::object{{"file", file.native()},
                            {"bytes", bytes},
                            {"sandboxes", held.at("sandboxes")},
                            {"lost", lost}},
               fmt::format("Wrote {} to {}; sandboxes: {}", Size(bytes), file.native(),
                           Plain(held.at("sandboxes"))));
  return lost.empty() ? 0 : 1;
}

Result<int> Restore(const Arguments& arguments) {
  const fs::path folder = TRY(FolderOfRoot(arguments));
  const std::string file = arguments.Text("file");
  const UniqueFd input = TRY(Open(file, O_RDONLY));
  umask(022);
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  if (!fs::is_empty(folder))
    return Fail(Code::kConflict, "{} is not empty; pass a new folder as --data-dir",
                folder.native());
  const fs::path staged = folder / "restoring";
  TRY(Check(mkdir(staged.c_str(), 0700), "create {}", staged.native()));
  const Defer unstage([&] { RemoveTree(staged); });
  {
    const Progress progress("Restoring");
    const Result<> unpacked =
        RunTar({"--extract", "--directory", staged}, input.get(), STDERR_FILENO);
    if (!unpacked) {
      const Error error = NoticeFullDisk(unpacked.error());
      if (error.code != Code::kInternal) return Failure(error);
    }
    if (!unpacked || !fs::exists(staged / kRecords)) {
      return Fail(Code::kInvalidArgument, "{} is not a whole backup ({}); try another copy", file,
                  unpacked ? "it has no records" : unpacked.error().message);
    }
    const UniqueFd disk = TRY(Open(folder, O_RDONLY));
    TRY(Check(syncfs(disk.get()), "sync {}", folder.native()));
    // Until the records have come, no server takes the folder for its own.
    for (const char* name : {"env", "master.key", "localhost-ca.pem", "host", "server"}) {
      if (fs::exists(staged / name)) fs::rename(staged / name, folder / name);
    }
    TRY(Check(fsync(disk.get()), "sync {}", folder.native()));
  }
  Say(fmt::format("Restored to {}; now start a server on that data folder", folder.native()));
  return 0;
}

}  // namespace

Commands BackupCommands() {
  return {{"backup",
           "As root, write all that a running server has to one file",
           ServerOptions({"data-dir"},
                         {{"FILE", "A new file, which will hold keys and secrets"}, kJson}),
           {"sudo berth backup /var/backups/berth.tar.zst"},
           Interruptible(BackUp)},
          {"restore",
           "As root, make a new data folder from a backup",
           ServerOptions({"data-dir"}, {{"FILE", "A backup of your own"}}),
           {"sudo berth restore --data-dir /srv/berth /var/backups/berth.tar.zst"},
           Interruptible(Restore)}};
}

}  // namespace berth::cli
