// E2B's control API.
#pragma once

#include "api/lookup.h"
#include "api/router.h"

namespace berth::api::e2b {

// `domain` is what the SDKs put after "<port>-<id>." to name a sandbox's host.
void AddSandboxRoutes(Router& router, fleet::Fleet& fleet, std::string domain);
void AddLifecycleRoutes(Router& router, fleet::Fleet& fleet, std::string domain);
void AddSnapshotRoutes(Router& router, fleet::Fleet& fleet);
void AddSecretRoutes(Router& router, records::Records& records, secrets::Vault& vault);
// Metrics and logs.
void AddMonitoringRoutes(Router& router, fleet::Fleet& fleet);
void AddTemplateRoutes(Router& router, fleet::Fleet& fleet);

// Takes an id, a name, "name:tag" or "name:<build id>".
Result<const launch::Template*> FindTemplate(const fleet::Fleet& fleet, std::string_view reference);

}  // namespace berth::api::e2b
