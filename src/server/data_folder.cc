#include "server/data_folder.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/random.h"
#include "server/seccomp.h"

namespace berth::server {
namespace {

constexpr std::string_view kKeyLine = "export E2B_API_KEY=";

bool IsApiKey(std::string_view key) {
  return key.starts_with("e2b_") && key.size() == 44 &&
         key.find_first_not_of("0123456789abcdef", 4) == key.npos;
}

std::optional<std::string> KeyIn(const fs::path& file) {
  const std::string text = ReadFile(file).value_or("");
  for (const auto line : Split(text, '\n')) {
    const std::string_view key = Trim(line.substr(std::min(line.size(), kKeyLine.size())));
    // Only a key of our own making: a file that was cut short must not leave a weak one.
    if (line.starts_with(kKeyLine) && IsApiKey(key)) return std::string(key);
  }
  return std::nullopt;
}

std::string UrlOf(const http::Endpoint& listening) {
  const auto address = listening.address();
  if (address.is_unspecified()) return fmt::format("http://127.0.0.1:{}", listening.port());
  if (address.is_v6())
    return fmt::format("'http://[{}]:{}'", address.to_string(), listening.port());
  return fmt::format("http://{}:{}", address.to_string(), listening.port());
}

// Replaces any earlier draft. It is synced, since it is to become the only copy of a key.
Result<> WriteDraft(const fs::path& draft, std::string_view text) {
  fs::remove(draft);
  const UniqueFd file = TRY(Open(draft, O_WRONLY | O_CREAT | O_EXCL));
  TRY(WriteAll(file.get(), text));
  return Check(fsync(file.get()), "sync {}", draft.native());
}

// The helper runs programs from the folder as root, and the server replaces some names in it.
Result<> CheckSafeToUse(const fs::path& path) {
  struct stat status{};
  TRY(Check(stat(path.c_str(), &status), "read {}", path.native()));
  const auto trusted = [](id_t id, const char* variable) {
    return id == 0 || (getenv(variable) != nullptr && ParseNumber<id_t>(getenv(variable)) == id);
  };
  if (!trusted(status.st_uid, "SUDO_UID") || (status.st_mode & S_IWOTH) != 0 ||
      ((status.st_mode & S_IWGRP) != 0 && !trusted(status.st_gid, "SUDO_GID"))) {
    return Fail(Code::kPermissionDenied, "the data folder {} must be writable only by root or you",
                path.native());
  }
  if (fs::exists(path / "host/lock") || fs::exists(path / "server/records.db")) return {};
  for (const char* name : {"env", "host", "server"}) {
    if (fs::exists(fs::symlink_status(path / name))) {
      return Fail(Code::kConflict, "{} is not a Berth data folder, and has its own '{}'",
                  path.native(), name);
    }
  }
  return {};
}

}  // namespace

Result<> RequireRoot() {
  if (geteuid() != 0) return Fail(Code::kPermissionDenied, "this needs root; run it with sudo");
  return {};
}

Result<DataFolder> DataFolder::Lock(const fs::path& path) {
  std::error_code error;
  if (fs::create_directories(path, error)) fs::permissions(path, fs::perms::owner_all);
  if (error) return FailWithErrno(error.value(), "cannot make the data folder " + path.native());
  TRY(CheckSafeToUse(path));
  UniqueFd lock = TRY(Open(path / "lock", O_RDWR | O_CREAT | O_NOFOLLOW, 0644));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) < 0) {
    return Fail(Code::kConflict, "another Berth server (process {}) is using the data folder {}",
                Trim(ReadFile(path / "lock").value_or("")), path.native());
  }
  TRY(Check(ftruncate(lock.get(), 0), "empty the lock file"));
  TRY(WriteAll(lock.get(), fmt::format("{}\n", getpid())));
  return DataFolder(fs::canonical(path), std::move(lock));
}

Result<std::string> DataFolder::DraftEnv(const http::Endpoint& listening, std::string_view domain,
                                         std::optional<std::string> given) const {
  if (given && !IsApiKey(*given))
    return Fail(Code::kInvalidArgument,
                "api-key-file must hold 'e2b_' and 40 lower-case hexadecimal digits");
  std::string key = given.value_or(KeyIn(path_ / "env").value_or(NewApiKey()));
  TRY(WriteDraft(path_ / "env.new", fmt::format("export E2B_API_URL={0}\n"
                                                "export E2B_SANDBOX_URL={0}\n"
                                                "export E2B_VOLUME_API_URL={0}\n"
                                                "export E2B_DOMAIN={1}\n"
                                                "{2}{3}\n",
                                                UrlOf(listening), domain, kKeyLine, key)));
  return key;
}

Result<fs::path> DataFolder::MasterKeyFile() const {
  fs::path file = path_ / "master.key";
  if (fs::exists(fs::symlink_status(file))) return file;
  if (!ReadFile(path_ / "localhost-ca.pem").value_or("").empty()) {  // Its key is sealed.
    return Fail(Code::kNotFound, "{} is missing; put it back, or pass --master-key-file",
                file.native());
  }
  const fs::path draft = path_ / "master.key.new";
  TRY(WriteDraft(draft, Hex(RandomBytes(32)) + "\n"));
  fs::rename(draft, file);
  TRY(Check(fsync(TRY(Open(path_, O_RDONLY)).get()), "sync {}", path_.native()));
  return file;
}

Result<> DataFolder::Confine(uid_t uid) const {
  umask(077);
  TRY(Check(chroot((path_ / "server").c_str()), "enter the data folder"));
  TRY(Check(chdir("/"), "enter the data folder"));
  for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    TRY(Check(prctl(PR_CAPBSET_DROP, capability), "drop capabilities"));
  }
  TRY(Check(setgroups(0, nullptr), "drop groups"));
  TRY(Check(setresgid(uid, uid, uid), "become group {}", uid));
  TRY(Check(setresuid(uid, uid, uid), "become user {}", uid));
  return RestrictSystemCalls();
}

}  // namespace berth::server
