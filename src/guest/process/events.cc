#include "guest/process/events.h"

#include <sys/wait.h>

#include <cctype>
#include <cstring>

#include "base/base64.h"
#include "wire/connect.h"

namespace berth::guest {
namespace {

std::string EventFrame(std::string_view kind, json::object event) {
  return wire::MessageFrame(
      Serialize(json::object{{"event", json::object{{kind, std::move(event)}}}}));
}

// In Go's words, which clients match: "exit status 1", "signal: killed".
std::string Describe(int wait_status) {
  if (WIFEXITED(wait_status)) return fmt::format("exit status {}", WEXITSTATUS(wait_status));
  const char* known = sigdescr_np(WTERMSIG(wait_status));
  std::string signal = known != nullptr ? known : fmt::format("signal {}", WTERMSIG(wait_status));
  if (std::islower(signal[1]) != 0) signal[0] = static_cast<char>(std::tolower(signal[0]));
  return "signal: " + signal;
}

}  // namespace

std::string StartFrame(pid_t pid) { return EventFrame("start", {{"pid", pid}}); }

std::string DataFrame(std::string_view channel, std::string_view bytes) {
  const std::string head = fmt::format(R"({{"event":{{"data":{{"{}":")", channel);
  constexpr std::string_view kTail = R"("}}})";
  const size_t size = head.size() + Base64Size(bytes.size()) + kTail.size();
  std::string frame = wire::FramePrefix(size);
  frame.reserve(frame.size() + size);
  frame += head;
  AppendBase64(frame, bytes);
  frame += kTail;
  return frame;
}

std::string EndFrame(int wait_status, std::string_view remark) {
  const std::string status = Describe(wait_status);
  json::object end = {{"exitCode", WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : -1},
                      {"exited", WIFEXITED(wait_status)},
                      {"status", status}};
  if (!remark.empty()) {
    end["error"] = fmt::format("{} ({})", status, remark);
  } else if (wait_status != 0) {
    end["error"] = status;
  }
  return EventFrame("end", std::move(end));
}

}  // namespace berth::guest
