#include "guest/build/tar_reader.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>

#include <memory>

#include "base/text.h"
#include "guest/directory.h"

namespace berth::guest {

Result<std::string> InnerPath(std::string_view path) {
  std::string inner;
  for (const auto part : Split(path, '/')) {
    if (part == "..") return Fail(Code::kInvalidArgument, "'{}' leads outside the archive", path);
    if (part != ".") inner = JoinPath(inner, part);
  }
  return inner;
}

Result<> ForEachMember(const fs::path& file, const std::function<Result<>(const Member&)>& visit) {
  const UniqueFd fd = TRY(Open(file, O_RDONLY));
  const std::unique_ptr<archive, int (*)(archive*)> owned(archive_read_new(), archive_read_free);
  archive* reader = owned.get();
  // A warning is about a name outside this locale, whose bytes are then kept as they are.
  const auto check = [&](int status) -> Result<> {
    if (status >= ARCHIVE_WARN) return {};
    if (archive_errno(reader) == ENOSPC) return FailWithErrno(ENOSPC, "copy the files");
    const char* cause = archive_error_string(reader);
    return Fail(Code::kInvalidArgument, "the uploaded files are not a whole tar archive: {}",
                cause == nullptr ? "it is cut short" : cause);
  };
  archive_read_support_filter_gzip(reader);
  archive_read_support_format_tar(reader);
  TRY(check(archive_read_open_fd(reader, fd.get(), 256 * 1024)));
  const auto text = [](const char* value) { return value == nullptr ? "" : value; };
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
    TRY(check(status == ARCHIVE_RETRY ? ARCHIVE_FATAL : status));
    const char* hard_link = archive_entry_hardlink(entry);
    TRY(visit({.path = TRY(InnerPath(text(archive_entry_pathname(entry)))),
               .mode = hard_link == nullptr ? archive_entry_mode(entry) : 0,
               .modified = archive_entry_mtime(entry),
               .size = archive_entry_size(entry),
               .link = hard_link == nullptr ? text(archive_entry_symlink(entry))
                                            : TRY(InnerPath(hard_link)),
               .write_to = [&](int to) { return check(archive_read_data_into_fd(reader, to)); }}));
  }
  return {};
}

}  // namespace berth::guest
