#include "api/native/routes.h"

#include <fmt/ranges.h>

#include "api/events.h"

namespace berth::api::native {

Result<> CheckFields(const json::object& body, std::initializer_list<std::string_view> known) {
  for (const auto& field : body) {
    const std::string_view name = field.key();
    if (std::ranges::contains(known, name)) continue;
    return Fail(Code::kInvalidArgument, "unknown field '{}'; the fields are {}", name,
                fmt::join(known, ", "));
  }
  return {};
}

Result<http::Response> EventsReply(records::History& history, const Call& call,
                                   std::string_view series) {
  const http::Target& target = call.exchange.target;
  const int64_t after = TRY(QueryNumber(target, "after", 0, 0, INT64_MAX));
  const size_t limit = TRY(QueryNumber(target, "limit", 1000, 1, records::kMaxEvents));
  json::array events;
  for (const records::Event& event : TRY(SelectEvents(history, series, {after, limit}))) {
    json::object view = {
        {"sequence", event.sequence}, {"time", FormatTime(event.at)}, {"kind", event.kind}};
    view.insert(event.detail.begin(), event.detail.end());
    events.push_back(std::move(view));
  }
  return http::JsonResponse(200, std::move(events));
}

json::object MeteredView(const records::Usage& usage) {
  return {{"cpuSeconds", std::chrono::duration<double>(usage.cpu).count()},
          {"residentGiBSeconds", usage.resident_mib_ms / 1024.0 / 1000},
          {"wallClockCpuSeconds", usage.nominal_vcpu_ms / 1000.0},
          {"wallClockGiBSeconds", usage.nominal_mib_ms / 1024.0 / 1000}};
}

}  // namespace berth::api::native
