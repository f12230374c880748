#include "ingress/destination.h"

#include "sandbox/lifecycle.h"
#include "wire/guest.h"

namespace berth::ingress {

std::optional<Destination> NamedDestination(const http::Headers& headers) {
  const auto [label, domain] = Cut(headers.Get("Host"), '.');
  const auto [port_text, name] = Cut(label, '-');
  // A host such as 10-0-0-1.example.com has a hyphen in what would be the id.
  if (const auto port = ParseNumber<uint16_t>(port_text);
      port && IsWord(name, "") && !domain.empty()) {
    return Destination{Lower(name), port, /*own_origin=*/true};
  }
  const auto id = headers.Find("E2b-Sandbox-Id");
  if (!id) return std::nullopt;
  const auto port = headers.Find("E2b-Sandbox-Port");
  return Destination{std::string(*id), port ? ParseNumber<uint16_t>(*port) : wire::kGuestPort};
}

bool Reachable(const records::SandboxRecord& record) {
  return record.state == records::State::kRunning || sandbox::WakesOnTraffic(record);
}

// The SDKs look for "was not found" in this text.
http::Response NotRunning(std::string_view id) {
  return http::ErrorResponse({Code::kBadGateway, "The sandbox was not found"}, {{"sandboxId", id}});
}

}  // namespace berth::ingress
