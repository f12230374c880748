#include "api/e2b/create_request.h"

#include "api/e2b/routes.h"
#include "base/random.h"

namespace berth::api::e2b {
namespace {

constexpr int64_t kMemoryStepMib = 128;
constexpr int64_t kLeastRetentionSeconds = 3600;
// Linux refuses to start a program with a longer NAME=value.
constexpr size_t kMaxVariableBytes = 128 * 1024 - 1;

// These stay in the server's memory for as long as the sandbox lasts, and each fork has a copy.
struct MapLimit {
  size_t entries;
  size_t kib;
};
constexpr MapLimit kVariablesLimit{10'000, 1024};
constexpr MapLimit kMetadataLimit{1000, 64};

Result<> CheckSize(const StringMap& map, std::string_view what, MapLimit limit) {
  size_t bytes = 0;
  for (const auto& [key, value] : map) bytes += key.size() + value.size();
  if (map.size() <= limit.entries && bytes <= limit.kib * 1024) return {};
  return Fail(Code::kInvalidArgument, "{} may have {} entries, and {} KiB in all", what,
              limit.entries, limit.kib);
}

// Sets the request's build or snapshot, and what the sandbox inherits from it.
Result<> FindSource(fleet::Fleet& fleet, std::string_view tenant, std::string_view reference,
                    fleet::CreateRequest& request) {
  records::SandboxRecord& record = request.record;
  const auto inherit = [&](const auto& source) {
    record.envs.insert(source.envs.begin(), source.envs.end());
    record.runtime = source.runtime;
    record.shape.size = source.shape.size;
  };
  auto usable = fleet.library().Resolve(tenant, reference);
  if (usable) {
    record.template_id = usable->source.id;
    record.template_name = usable->source.name;
    inherit(request.build.emplace(std::move(usable->build)).stage);
    return {};
  }
  const auto snapshot = FindSnapshot(fleet, tenant, reference);
  if (!snapshot && reference == "mcp-gateway") return Unbuilt("the MCP gateway");
  if (!snapshot)
    return Failure(snapshot.error().code == Code::kNotFound ? usable.error() : snapshot.error());
  record.template_id = snapshot->id;
  const auto [name, tag] = Cut(snapshot->name, ':');
  record.template_name = tag == "default" ? name : snapshot->name;
  inherit(request.snapshot.emplace(*snapshot));
  return {};
}

Result<> RefuseUnbuiltOptions(const json::object& body) {
  if (!TRY(OptionalOr<json::array>(body, "volumeMounts")).empty()) {
    return Unbuilt("volumes (volumeMounts)");
  }
  if (!TRY(OptionalOr<json::object>(body, "iam")).empty()) return Unbuilt("identity tokens (iam)");
  // The SDK itself starts the gateway, and reports a template that has none.
  TRY(Optional<json::object>(body, "mcp"));
  return {};
}

}  // namespace

Result<> CheckVariables(const StringMap& envs) {
  for (const auto& [name, value] : envs) {
    if (name.empty() || name.contains('=') || (name + value).contains('\0')) {
      return Fail(Code::kInvalidArgument,
                  "'envVars' has an invalid entry '{}': a name must not be empty or hold '=', and "
                  "neither a name nor a value may hold a NUL",
                  name);
    }
    if (name.size() + 1 + value.size() > kMaxVariableBytes) {
      return Fail(Code::kInvalidArgument, "'envVars' entry '{}' is larger than 128 KiB", name);
    }
  }
  return {};
}

Result<records::Policy> ParsePolicy(const json::object& body, int64_t default_timeout) {
  records::Policy policy{
      .timeout = TRY(ParseSeconds(body, "timeout", default_timeout, /*least=*/1)),
      .pause_on_timeout = TRY(OptionalOr<bool>(body, "autoPause")),
      .pause_memory = TRY(OptionalOr<bool>(body, "autoPauseMemory", true)),
      .auto_resume =
          TRY(OptionalOr<bool>(TRY(OptionalOr<json::object>(body, "autoResume")), "enabled")),
      .retention = TRY(ParseRetention(body))};
  if (!policy.pause_memory && (!policy.pause_on_timeout || policy.auto_resume)) {
    return Fail(Code::kInvalidArgument,
                "'autoPauseMemory': false needs 'autoPause', and rules out 'autoResume'");
  }
  return policy;
}

Result<policy::Network> ParseNetwork(const json::object& body) {
  json::object settings = TRY(OptionalOr<json::object>(body, "network"));
  for (const char* astray : {"allowInternetAccess", "denyOut", "allowOut", "allowPublicTraffic"}) {
    if (!body.contains(astray)) continue;
    return Fail(Code::kInvalidArgument,
                "a create has no '{}'; use 'allow_internet_access', or 'network'", astray);
  }
  // The SDKs send true by default.
  if (!TRY(OptionalOr<bool>(body, "allow_internet_access", true)))
    settings["allow_internet_access"] = false;
  return policy::Network::Parse(settings);
}

Result<slot::Size> ParseSize(const json::object& body, slot::Size present, slot::Size most) {
  slot::Size size = present;
  size.vcpus =
      TRY(ParseInteger(body, "cpuCount", present.vcpus, 1, std::max(most.vcpus, present.vcpus)));
  size.memory_mib = TRY(ParseInteger(body, "memoryMB", present.memory_mib, present.memory_mib,
                                     std::max(most.memory_mib, present.memory_mib)));
  if (size.memory_mib != present.memory_mib && size.memory_mib % kMemoryStepMib != 0) {
    return Fail(Code::kInvalidArgument, "'memoryMB' must be a multiple of {}", kMemoryStepMib);
  }
  return size;
}

Result<std::chrono::seconds> ParseRetention(const json::object& body) {
  return ParseSeconds(body, "pausedRetentionSeconds", 0, kLeastRetentionSeconds);
}

Result<fleet::CreateRequest> ParseCreate(fleet::Fleet& fleet, std::string_view tenant,
                                         const json::object& body, int64_t default_timeout) {
  fleet::CreateRequest request;
  records::SandboxRecord& record = request.record;
  record.tenant = tenant;
  record.envs = TRY(OptionalOr<StringMap>(body, "envVars"));
  TRY(CheckVariables(record.envs));
  TRY(FindSource(fleet, tenant, TRY(Required<std::string>(body, "templateID")), request));
  TRY(CheckSize(record.envs, "'envVars', with those that the sandbox inherits,", kVariablesLimit));
  record.policy = TRY(ParsePolicy(body, default_timeout));
  record.policy.idle_timeout = fleet.settings().idle_timeout;
  record.metadata = TRY(OptionalOr<StringMap>(body, "metadata"));
  TRY(CheckSize(record.metadata, "'metadata'", kMetadataLimit));
  record.shape.size =
      TRY(ParseSize(body, record.shape.size, fleet.library().MaxSize(record.runtime)));
  TRY(Optional<bool>(body, "secure"));  // Every sandbox is, since signed URLs find it by its token.
  const policy::Network network = TRY(ParseNetwork(body));
  record.network = fleet.host().vault.Seal(network);
  if (!network.public_traffic) record.traffic_token = RandomId(48);
  TRY(RefuseUnbuiltOptions(body));
  return request;
}

}  // namespace berth::api::e2b
