#include "base/result.h"

#include <system_error>

namespace berth {

Failure FailWithErrno(int number, std::string_view step) {
  const std::string reason = std::generic_category().message(number);
  return Failure(Error{Code::kInternal, fmt::format("{}: {}", step, reason), number});
}

}  // namespace berth
