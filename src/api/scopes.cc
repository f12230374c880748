#include "api/scopes.h"

#include "records/types.h"

namespace berth::api {
namespace {

// By their bits.
constexpr auto kNames =
    std::to_array<std::string_view>({"read-only", "run", "build", "secrets", "admin", "operator"});

}  // namespace

Scopes Implied(Scopes stored, std::string_view tenant) {
  if ((stored & kAdmin) == 0) return stored;
  return kRead | kRun | kBuild | kSecrets | kAdmin |
         (tenant == records::kFirstTenant ? kOperator : 0);
}

Result<Scopes> ParseScopes(const std::vector<std::string>& names) {
  Scopes scopes = 0;
  for (const std::string& name : names)
    scopes |= 1U << (std::ranges::find(kNames, name) - kNames.begin());
  if (scopes > 0 && scopes < kOperator) return scopes;
  return Fail(Code::kInvalidArgument,
              "'scopes' must list some of read-only, run, build, secrets and admin");
}

std::vector<std::string_view> NamesOf(Scopes scopes) {
  std::vector<std::string_view> names;
  for (size_t bit = 0; bit < kNames.size(); ++bit) {
    if ((scopes >> bit & 1) != 0) names.push_back(kNames.at(bit));
  }
  return names;
}

}  // namespace berth::api
