#include "builder/transfer.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "base/fd.h"

namespace berth::builder {
namespace {

constexpr uint64_t kSpareBytes = 128 << 20;
constexpr size_t kStrideBytes = 16 << 20;

Result<> CheckRoom(int file) {
  struct statvfs disk{};
  TRY(Check(fstatvfs(file, &disk), "measure the disk"));
  if (disk.f_bavail * disk.f_frsize >= kSpareBytes) return {};
  return Fail(Code::kDiskFull, "the host's disk is full");
}

}  // namespace

Task<Result<std::string_view>> Allowance::Read(http::Connection& from) {
  if (from.incoming().content_length.value_or(0) <= static_cast<uint64_t>(whole_)) {
    const std::string_view piece = CO_TRY(co_await from.ReadSome());
    left_ -= std::ssize(piece);
    if (left_ >= 0) co_return piece;
  }
  co_return Fail(Code::kTooLarge, "it is larger than {} MiB (--max-image-mib)", whole_ >> 20);
}

Task<Result<>> Allowance::Forward(http::Connection& from, http::Connection& to) {
  for (std::string_view piece; !(piece = CO_TRY(co_await Read(from))).empty();) {
    CO_TRY(co_await to.Write(piece));
  }
  co_return Ok();
}

Task<Result<>> Allowance::Store(http::Connection& from, int file) {
  CO_TRY(CheckRoom(file));
  size_t unchecked = 0;
  for (std::string_view piece; !(piece = CO_TRY(co_await Read(from))).empty();) {
    CO_TRY(WriteAll(file, piece));
    unchecked += piece.size();
    if (unchecked < kStrideBytes) continue;
    unchecked = 0;
    CO_TRY(CheckRoom(file));
    // The disk keeps pace, so the kernel never has to hold this thread back.
    const auto copy =
        std::make_shared<UniqueFd>(CO_TRY(Own(fcntl(file, F_DUPFD_CLOEXEC, 0), "dup")));
    CO_TRY(co_await Offload([copy] {
      return Check(
          sync_file_range(copy->get(), 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE),
          "write a file");
    }));
  }
  co_return Ok();
}

}  // namespace berth::builder
