#include "base/log.h"

#include "base/fd.h"
#include "base/text.h"
#include "base/time.h"

namespace berth {

void LogLine(std::string_view level, std::string_view text) {
  std::ignore =
      WriteAll(STDERR_FILENO, fmt::format("{} {} {}\n", FormatTime(Now()), level, Printable(text)));
}

}  // namespace berth
