// E2B's control API.
#pragma once

#include "api/fields.h"
#include "api/lookup.h"
#include "api/router.h"
#include "builder/builder.h"

namespace berth::api::e2b {

// `domain` is what the SDKs put after "<port>-<id>." to name a sandbox's host.
void AddSandboxRoutes(Router& router, fleet::Fleet& fleet, std::string domain);
void AddLifecycleRoutes(Router& router, fleet::Fleet& fleet, std::string domain);
void AddSnapshotRoutes(Router& router, fleet::Fleet& fleet);
void AddSecretRoutes(Router& router, records::Records& records, secrets::Vault& vault);
// Metrics and logs.
void AddMonitoringRoutes(Router& router, fleet::Fleet& fleet);
void AddTemplateRoutes(Router& router, fleet::Fleet& fleet, builder::Builder& builder);
void AddBuildRoutes(Router& router, fleet::Fleet& fleet, builder::Builder& builder);

// The field `tags`, which may be absent.
Result<std::vector<std::string>> ParseTags(const json::object& body);

}  // namespace berth::api::e2b
