#include "base/time.h"

#include <fmt/chrono.h>

#include <ctime>

#include "base/text.h"

namespace berth {

std::string FormatTime(Time time) {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(seconds.time_since_epoch().count()),
                     (time - seconds).count());
}

std::optional<Time> ParseTime(std::string_view text) {
  const std::string terminated(text);
  std::tm fields{};
  const char* rest = strptime(terminated.c_str(), "%Y-%m-%dT%H:%M:%S", &fields);
  if (rest == nullptr) return std::nullopt;
  std::string fraction;
  if (*rest == '.') {
    while (std::isdigit(static_cast<unsigned char>(*++rest)) != 0) fraction += *rest;
  }
  fraction.resize(3, '0');
  rest = strptime(rest, "%z", &fields);
  if (rest != terminated.c_str() + terminated.size()) return std::nullopt;
  const std::chrono::seconds offset(fields.tm_gmtoff);  // timegm clears it.
  return Time(std::chrono::seconds(timegm(&fields)) - offset +
              std::chrono::milliseconds(*ParseNumber<int>(fraction)));
}

}  // namespace berth
