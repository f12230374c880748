#include "cli/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "guest/build/tar_reader.h"

namespace berth::cli {
namespace {

constexpr size_t kPieceBytes = 256 * 1024;

Result<> Written(archive* writer, ssize_t status) {
  if (status >= ARCHIVE_WARN) return {};
  return FailWithErrno(archive_errno(writer), "write the archive");
}

// Says so if the file is of a kind that is not copied.
bool LeaveOut(mode_t mode, std::string_view name) {
  if (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) return false;
  Complain(fmt::format("left out {}, which is not a file, a folder or a link", name));
  return true;
}

Result<> Add(archive* writer, const fs::path& path, const std::string& name, Progress& progress) {
  struct stat status;
  TRY(Check(lstat(path.c_str(), &status), "cannot read {}", path.string()));
  if (LeaveOut(status.st_mode, path.native())) return {};
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), status.st_mode);
  archive_entry_set_mtime(entry.get(), status.st_mtime, 0);
  archive_entry_set_size(entry.get(), S_ISREG(status.st_mode) ? status.st_size : 0);
  if (S_ISLNK(status.st_mode))
    archive_entry_set_symlink(entry.get(), fs::read_symlink(path).c_str());
  TRY(Written(writer, archive_write_header(writer, entry.get())));
  if (!S_ISREG(status.st_mode)) return {};
  const UniqueFd file = TRY(Open(path, O_RDONLY));
  std::string block(std::min<size_t>(status.st_size, kPieceBytes), '\0');
  while (const ssize_t size = read(file.get(), block.data(), block.size())) {
    TRY(Check(size, "cannot read {}", path.string()));
    TRY(Written(writer, archive_write_data(writer, block.data(), size)));
    progress.Add(size);
  }
  return {};
}

// The folder that holds `path`, which has no dots for parts.
Result<UniqueFd> OpenParent(int folder, const fs::path& path) {
  UniqueFd at = TRY(Own(dup(folder), "dup"));
  for (const fs::path& part : path.parent_path()) {
    mkdirat(at.get(), part.c_str(), 0777);
    at = TRY(Own(openat(at.get(), part.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW),
                 "will not write through " + part.string()));
  }
  return at;
}

Result<> Place(int folder, const guest::Member& member) {
  if (member.path.empty()) return {};
  if (member.mode != 0 && LeaveOut(member.mode, member.path)) return {};
  const UniqueFd parent = TRY(OpenParent(folder, member.path));
  const fs::path leaf = fs::path(member.path).filename();
  const std::string step = "cannot write " + member.path;
  const bool is_folder = unlinkat(parent.get(), leaf.c_str(), 0) != 0 && errno == EISDIR;
  if (S_ISDIR(member.mode)) {
    if (is_folder) return {};
    return Check(mkdirat(parent.get(), leaf.c_str(), (member.mode & 0777) | S_IRWXU), "{}", step);
  }
  if (S_ISLNK(member.mode))
    return Check(symlinkat(member.link.c_str(), parent.get(), leaf.c_str()), "{}", step);
  if (member.mode == 0) {
    return Check(linkat(TRY(OpenParent(folder, member.link)).get(),
                        fs::path(member.link).filename().c_str(), parent.get(), leaf.c_str(), 0),
                 "{}", step);
  }
  const UniqueFd file = TRY(Own(
      openat(parent.get(), leaf.c_str(), O_WRONLY | O_CREAT | O_EXCL, member.mode & 0777), step));
  TRY(member.write_to(file.get()));
  const std::array<timespec, 2> times = {{{member.modified}, {member.modified}}};
  return Check(futimens(file.get(), times.data()), "{}", step);
}

}  // namespace

Result<> Pack(int to, const fs::path& root, const Words& names, Progress& progress,
              const std::function<bool(const std::string& name)>& left_out) {
  std::set<fs::path> members(names.begin(), names.end());
  for (const std::string& name : names) {
    if (!fs::is_directory(fs::symlink_status(root / name))) continue;
    for (const auto& entry : fs::recursive_directory_iterator(root / name))
      members.insert(entry.path().lexically_relative(root).lexically_normal());
  }
  const std::unique_ptr<archive, int (*)(archive*)> writer(archive_write_new(), archive_write_free);
  archive_write_set_format_gnutar(writer.get());
  TRY(Written(writer.get(), archive_write_open_fd(writer.get(), to)));
  for (const fs::path& member : members) {
    if (member != "." && !(left_out && left_out(member)))
      TRY(Add(writer.get(), root / member, member, progress));
  }
  return Written(writer.get(), archive_write_close(writer.get()));
}

Result<> Unpack(int from, int folder) {
  return guest::ForEachMember(fmt::format("/proc/self/fd/{}", from),
                              std::bind_front(Place, folder));
}

}  // namespace berth::cli
