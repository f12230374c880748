#include "api/native/routes.h"

#include <fmt/ranges.h>

namespace berth::api::native {

Result<> CheckFields(const json::object& body, std::initializer_list<std::string_view> known) {
  for (const auto& field : body) {
    const std::string_view name = field.key();
    if (std::ranges::count(known, name) > 0) continue;
    return Fail(Code::kInvalidArgument, "unknown field '{}'; the fields are {}", name,
                fmt::join(known, ", "));
  }
  return {};
}

}  // namespace berth::api::native
