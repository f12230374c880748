#include "helper/sparse.h"

#include <fcntl.h>

namespace berth::helper {

Result<> CopySparse(const fs::path& source, const fs::path& destination) {
  const UniqueFd from = TRY(Open(source, O_RDONLY));
  const UniqueFd to = TRY(Open(destination, O_WRONLY | O_CREAT | O_EXCL));
  TRY(Check(ftruncate(to.get(), lseek(from.get(), 0, SEEK_END)), "size {}", destination.native()));
  for (off_t at = 0; (at = lseek(from.get(), at, SEEK_DATA)) >= 0;) {
    for (const off_t hole = lseek(from.get(), at, SEEK_HOLE); at < hole;) {
      off_t written_at = at;
      if (copy_file_range(from.get(), &at, to.get(), &written_at, hole - at, 0) <= 0) {
        return FailErrno("copy {}", source.native());
      }
    }
  }
  return errno == ENXIO ? Ok() : FailErrno("read {}", source.native());  // ENXIO: no more data.
}

}  // namespace berth::helper
