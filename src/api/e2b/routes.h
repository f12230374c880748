// E2B's control API.
#pragma once

#include "api/router.h"
#include "fleet/fleet.h"

namespace berth::api::e2b {

// `domain` is what the SDKs put after "<port>-<id>." to name a sandbox's host.
void AddSandboxRoutes(Router& router, fleet::Fleet& fleet, records::Records& records,
                      std::string domain);
void AddTemplateRoutes(Router& router, fleet::Fleet& fleet, records::Records& records);

// Takes an id, a name, "name:tag" or "name:<build id>".
Result<const sandbox::Template*> FindTemplate(const fleet::Fleet& fleet,
                                              std::string_view reference);

}  // namespace berth::api::e2b
