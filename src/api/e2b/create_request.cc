#include "api/e2b/create_request.h"

#include "api/router.h"

namespace berth::api::e2b {
namespace {

constexpr int64_t kMaxTimeoutSeconds = std::numeric_limits<int32_t>::max();
// Linux refuses to start a program with a longer NAME=value.
constexpr size_t kMaxVariableBytes = 128 * 1024 - 1;

Result<> CheckVariables(const StringMap& envs) {
  for (const auto& [name, value] : envs) {
    if (name.empty() || name.find('=') != name.npos || (name + value).find('\0') != name.npos) {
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

Result<> CheckSize(const json::object& body, const sandbox::Template& source) {
  for (const auto& [field, own] :
       {std::pair{"cpuCount", source.size.vcpus}, std::pair{"memoryMB", source.size.memory_mib}}) {
    if (TRY(OptionalOr<int64_t>(body, field, own)) != own) {
      return Fail(Code::kInvalidArgument, "'{}' must be {}: template '{}' takes only its own size",
                  field, own, source.id);
    }
  }
  return {};
}

bool AsksForSomething(const json::value& option) {
  return !option.is_null() && option != json::array() && option != json::object();
}

Result<> RefuseUnbuiltOptions(const json::object& body) {
  for (const auto& option : TRY(OptionalOr<json::object>(body, "network"))) {
    if (AsksForSomething(option.value())) {
      return Unbuilt(fmt::format("network options (network.{})", std::string_view(option.key())));
    }
  }
  // The SDKs send true by default, so it cannot be refused. The sandbox's details tell the truth.
  TRY(Optional<bool>(body, "allow_internet_access"));
  if (TRY(OptionalOr<bool>(body, "autoPause"))) return Unbuilt("pausing on timeout (autoPause)");
  if (!TRY(OptionalOr<bool>(body, "autoPauseMemory", true))) {
    return Fail(Code::kInvalidArgument, "'autoPauseMemory' needs 'autoPause'");
  }
  if (TRY(OptionalOr<bool>(TRY(OptionalOr<json::object>(body, "autoResume")), "enabled"))) {
    return Unbuilt("resuming on traffic (autoResume)");
  }
  if (TRY(Optional<int64_t>(body, "pausedRetentionSeconds"))) {
    return Unbuilt("pausing (pausedRetentionSeconds)");
  }
  if (!TRY(OptionalOr<json::array>(body, "volumeMounts")).empty()) {
    return Unbuilt("volumes (volumeMounts)");
  }
  if (!TRY(OptionalOr<json::object>(body, "iam")).empty()) return Unbuilt("identity tokens (iam)");
  // The SDK itself starts the gateway, and reports a template that has none.
  TRY(Optional<json::object>(body, "mcp"));
  return {};
}

}  // namespace

Result<std::chrono::seconds> ParseTimeout(const json::object& body, std::optional<int64_t> fallback,
                                          int64_t least) {
  const int64_t seconds = TRY(fallback ? OptionalOr<int64_t>(body, "timeout", *fallback)
                                       : Required<int64_t>(body, "timeout"));
  if (seconds < least || seconds > kMaxTimeoutSeconds) {
    return Fail(Code::kInvalidArgument, "'timeout' must be from {} to {} seconds", least,
                kMaxTimeoutSeconds);
  }
  return std::chrono::seconds(seconds);
}

Result<fleet::CreateRequest> ParseCreate(const json::object& body, const sandbox::Template& source,
                                         int64_t default_timeout) {
  fleet::CreateRequest request;
  request.timeout = TRY(ParseTimeout(body, default_timeout, /*least=*/1));
  request.metadata = TRY(OptionalOr<StringMap>(body, "metadata"));
  request.envs = TRY(OptionalOr<StringMap>(body, "envVars"));
  TRY(CheckVariables(request.envs));
  TRY(CheckSize(body, source));
  TRY(Optional<bool>(body, "secure"));  // Every sandbox is, since signed URLs find it by its token.
  TRY(RefuseUnbuiltOptions(body));
  return request;
}

}  // namespace berth::api::e2b
