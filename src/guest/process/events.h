// The frames of a process's stream.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace berth::guest {

inline constexpr std::string_view kProcessKeepalive = R"({"event":{"keepalive":{}}})";

std::string StartFrame(pid_t pid);
// `channel` is "stdout", "stderr" or "pty".
std::string DataFrame(std::string_view channel, std::string_view bytes);
// `remark`, unless empty, is added to the event's error.
std::string EndFrame(int wait_status, std::string_view remark);

}  // namespace berth::guest
