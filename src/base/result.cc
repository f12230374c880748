#include "base/result.h"

#include <system_error>

namespace berth {

Failure FailWithErrno(int number, std::string_view step) {
  return Fail(Code::kInternal, "{}: {}", step, std::generic_category().message(number));
}

}  // namespace berth
