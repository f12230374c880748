#include "guest/errors.h"

namespace berth::guest {
namespace {

Code CodeOf(const Error& error) {
  switch (error.error_number) {
    case ENOENT:
    case ENOTDIR:
      return Code::kNotFound;
    case E2BIG:
    case EEXIST:
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOTEMPTY:
    case EXDEV:
      return Code::kInvalidArgument;
    case EACCES:
    case EPERM:
    case EROFS:
      return Code::kPermissionDenied;
    case EAGAIN:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return Code::kResourceExhausted;
    case EDQUOT:
    case ENOSPC:
      return Code::kDiskFull;
    default:
      return error.code;
  }
}

}  // namespace

Error Classify(Error error) { return {CodeOf(error), std::move(error.message)}; }

}  // namespace berth::guest
