#include "api/secret_fields.h"

#include "base/random.h"

namespace berth::api {
namespace {

constexpr std::string_view kIdPrefix = "sec_";
constexpr size_t kMaxNameBytes = 128;

}  // namespace

Result<records::SecretRecord> FindSecret(records::Records& records, const Call& call) {
  auto found = TRY(records.FindSecret(call.tenant, Lower(call.id)));
  if (!found) return Fail(Code::kNotFound, "secret '{}' was not found", call.id);
  return std::move(*found);
}

Result<records::SecretRecord> NewSecret(Call& call, std::string_view name) {
  if (!IsWord(name, "-_") || name.size() > kMaxNameBytes || Lower(name).starts_with(kIdPrefix)) {
    return Fail(
        Code::kInvalidArgument,
        "a secret's name must be up to {} letters, digits, '_' and '-', and not start with '{}'",
        kMaxNameBytes, kIdPrefix);
  }
  const bool randomized = TRY(OptionalOr<bool>(call.body, "randomizedPlaceholder"));
  call.audited["name"] = Lower(name);
  return records::SecretRecord{.id = std::string(kIdPrefix) + RandomId(24),
                               .name = Lower(name),
                               .token = randomized ? RandomId(32) : "",
                               .tenant = call.tenant};
}

Result<> ReadMetadata(const json::object& body, records::SecretRecord& record) {
  record.metadata = TRY(OptionalOr<StringMap>(body, "metadata", record.metadata));
  size_t total = 0;
  bool fits = record.metadata.size() <= 32;
  for (const auto& [key, value] : record.metadata) {
    total += key.size() + value.size();
    fits &= key.size() <= 128 && value.size() <= 1024 && total <= 8192;
  }
  if (fits) return {};
  return Fail(Code::kInvalidArgument,
              "'metadata' may have 32 entries, keys of 128 bytes, values of 1024, and 8192 in all");
}

json::object SecretView(const records::SecretRecord& record, bool with_placeholder) {
  json::object view = {{"secretID", record.id},
                       {"name", record.name},
                       {"currentVersion", record.version},
                       {"metadata", ToJson(record.metadata)},
                       {"createdAt", FormatTime(record.created_at)},
                       {"updatedAt", FormatTime(record.updated_at)},
                       {"randomizedPlaceholder", !record.token.empty()}};
  if (with_placeholder) {
    view["placeholder"] = fmt::format("${{e2b.secrets.{}}}",
                                      record.token.empty() ? record.name : "v2." + record.token);
  }
  return view;
}

}  // namespace berth::api
