// Wall-clock times as they are stored and sent.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace berth {

using namespace std::chrono_literals;

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

inline Time Now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

// RFC 3339 in UTC, with milliseconds.
std::string FormatTime(Time time);

// RFC 3339 with any offset. Digits past the millisecond are dropped.
std::optional<Time> ParseTime(std::string_view text);

}  // namespace berth
