// Templates and builds as E2B's API shows them.
#pragma once

#include "api/lookup.h"

namespace berth::api::e2b {

std::string_view NameOf(records::BuildStatus status);
// Its names as `names` has them, with the team, and as `aliases` has them.
json::object TemplateNames(const records::TemplateRecord& source);
json::object BuildView(const templates::Library& library, const records::BuildRecord& build,
                       const std::vector<records::TagRecord>& tags);
// One object with the members of both the listed and the detailed form.
Result<json::object> TemplateView(fleet::Fleet& fleet, std::string_view tenant,
                                  const records::TemplateRecord& source);

}  // namespace berth::api::e2b
