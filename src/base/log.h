#pragma once

#include <fmt/format.h>

#include <string_view>

namespace berth {

// Writes one line to stderr. Control characters are escaped, so guest text cannot forge a line.
void LogLine(std::string_view level, std::string_view text);

template <class... Args>
void LogInfo(fmt::format_string<Args...> format, Args&&... args) {
  LogLine("info", fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
void LogError(fmt::format_string<Args...> format, Args&&... args) {
  LogLine("error", fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace berth
