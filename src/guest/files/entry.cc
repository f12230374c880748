#include "guest/files/entry.h"

#include <sys/stat.h>

#include "base/time.h"
#include "guest/directory.h"
#include "guest/files/metadata.h"

namespace berth::guest {
namespace {

// As Go prints a mode: "-rw-r--r--", "dtrwxrwxrwx", "Lrwxrwxrwx".
std::string Permissions(mode_t mode) {
  std::string text;
  if (S_ISDIR(mode)) text += 'd';
  if (S_ISLNK(mode)) text += 'L';
  if (S_ISBLK(mode) || S_ISCHR(mode)) text += 'D';
  if (S_ISFIFO(mode)) text += 'p';
  if (S_ISSOCK(mode)) text += 'S';
  if ((mode & S_ISUID) != 0) text += 'u';
  if ((mode & S_ISGID) != 0) text += 'g';
  if (S_ISCHR(mode)) text += 'c';
  if ((mode & S_ISVTX) != 0) text += 't';
  if (text.empty()) text = "-";
  for (int bit = 0; bit < 9; ++bit) text += (mode & S_IRUSR >> bit) != 0 ? "rwx"[bit % 3] : '-';
  return text;
}

Time ToTime(const timespec& time) {
  // Beyond these, the years 1 and 9999, a client fails to parse the whole reply.
  const auto seconds = std::clamp<int64_t>(time.tv_sec, -62'135'596'800, 253'402'300'799);
  return Time(std::chrono::milliseconds(seconds * 1000 + time.tv_nsec / 1'000'000));
}

}  // namespace

Result<json::object> DescribeEntry(const std::string& path, const Accounts& accounts) {
  struct stat own;
  TRY(Check(lstat(path.c_str(), &own), "stat {}", path));
  json::object entry(/*min_capacity=*/12);
  struct stat target = own;
  if (S_ISLNK(own.st_mode)) {
    std::error_code dangling;
    const fs::path resolved = fs::canonical(path, dangling);
    if (stat(path.c_str(), &target) < 0) target = own;
    entry["isSymlink"] = true;
    entry["symlinkTarget"] = dangling ? path : resolved.native();
  }
  entry["name"] = BaseName(path);
  if (S_ISREG(target.st_mode)) entry["type"] = "FILE_TYPE_FILE";
  if (S_ISDIR(target.st_mode)) entry["type"] = "FILE_TYPE_DIRECTORY";
  if (S_ISLNK(target.st_mode)) entry["type"] = "FILE_TYPE_SYMLINK";
  entry["path"] = path;
  entry["size"] = std::to_string(own.st_size);
  entry["mode"] = target.st_mode & ACCESSPERMS;
  entry["permissions"] = Permissions(own.st_mode);
  entry["owner"] = accounts.UserName(own.st_uid);
  entry["group"] = accounts.GroupName(own.st_gid);
  entry["modifiedTime"] = FormatTime(ToTime(own.st_mtim));
  if (const StringMap metadata = ReadMetadata(path); !metadata.empty()) {
    entry["metadata"] = ToJson(metadata);
  }
  return entry;
}

}  // namespace berth::guest
