#include "egress/context.h"

namespace berth::egress {

json::object Entry::ToJson() const {
  json::object object = {{"name", name},
                         {"address", address},
                         {"port", port},
                         {"verdict", verdict},
                         {"rule", rule},
                         {"bytesSent", bytes_sent},
                         {"bytesReceived", bytes_received}};
  object.insert(more.begin(), more.end());
  return object;
}

void Entry::Failed(const Error& failure) {
  if (failure.code == Code::kPermissionDenied) {
    verdict = "denied";
    rule = failure.message;
  } else {
    verdict = "failed";
    more["error"] = failure.message;
  }
}

void Context::Log(const Entry& entry) {
  if (entry.verdict == "denied" && refusals.Take() > 0s) {
    ++unlogged;
    return;
  }
  json::object detail = entry.ToJson();
  if (unlogged > 0) detail["unloggedDenials"] = std::exchange(unlogged, 0);
  log(entry.kind, std::move(detail));
}

void Context::Count(Entry& entry, size_t bytes, bool from_guest) {
  (from_guest ? entry.bytes_sent : entry.bytes_received) += bytes;
  active = Now();
}

}  // namespace berth::egress
