#include "api/e2b/views.h"

#include "api/fields.h"
#include "sandbox/lifecycle.h"
#include "wire/guest.h"

namespace berth::api::e2b {
namespace {

using records::SandboxRecord;

json::object Identity(const SandboxRecord& record) {
  return {{"sandboxID", record.id},
          {"templateID", record.template_id},
          {"alias", record.template_name.empty() ? record.template_id : record.template_name},
          {"clientID", "berth"},
          {"envdVersion", wire::kEnvdVersion}};
}

json::object WithAccess(json::object object, const SandboxRecord& record, std::string_view domain) {
  object.insert({{"envdAccessToken", record.access_token}, {"domain", domain}});
  return object;
}

}  // namespace

json::object Handle(const SandboxRecord& record, std::string_view domain) {
  json::object handle = WithAccess(Identity(record), record, domain);
  if (!record.traffic_token.empty()) handle["trafficAccessToken"] = record.traffic_token;
  return handle;
}

json::object Listed(const SandboxRecord& record) {
  json::object object = Identity(record);
  object.insert({{"startedAt", FormatTime(record.started_at)},
                 {"endAt", FormatTime(record.end_at)},
                 {"state", sandbox::PassesForRunning(record.state) ? "running" : "paused"},
                 {"cpuCount", record.shape.size.vcpus},
                 {"memoryMB", record.shape.size.memory_mib},
                 {"diskSizeMB", record.shape.size.disk_mib},
                 {"pausedRetentionSeconds", SecondsOrNull(record.policy.retention)},
                 {"expiresAt", TimeOrNull(record.expires_at())},
                 {"metadata", ToJson(record.metadata)}});
  return object;
}

json::object Detail(const SandboxRecord& record, const policy::Network& network,
                    std::string_view domain) {
  json::object detail = WithAccess(Listed(record), record, domain);
  detail["allowInternetAccess"] = network.allows_internet();
  detail["network"] = network.Public();
  detail["lifecycle"] =
      json::object{{"onTimeout", record.policy.pause_on_timeout ? "pause" : "kill"},
                   {"autoResume", record.policy.auto_resume}};
  return detail;
}

http::Response Conflict(std::string_view error_code, std::string message) {
  return http::ErrorResponse({Code::kConflict, std::move(message)}, {{"error_code", error_code}});
}

}  // namespace berth::api::e2b
