// Berth's own API, under /berth/v1. docs/openapi.yaml describes it.
#pragma once

#include "api/fields.h"
#include "api/lookup.h"
#include "api/router.h"
#include "builder/builder.h"
#include "operations/backup.h"
#include "operations/metrics.h"
#include "operations/webhooks.h"

namespace berth::api::native {

void AddSandboxRoutes(Router& router, fleet::Fleet& fleet);
void AddBuildRoutes(Router& router, fleet::Fleet& fleet, builder::Builder& builder);
void AddSecretRoutes(Router& router, records::Records& records, secrets::Vault& vault);
void AddTenantRoutes(Router& router, fleet::Fleet& fleet);
void AddNodeRoutes(Router& router);
void AddKeyRoutes(Router& router, sandbox::Host& host);
void AddOperationsRoutes(Router& router, operations::Metrics& metrics,
                         operations::Webhooks& webhooks, operations::Backup& backup);

// A page of a series of events.
Result<http::Response> EventsReply(records::History& history, const Call& call,
                                   std::string_view series);
json::object MeteredView(const records::Usage& usage);

// Unlike E2B's, this API refuses a field that it does not know, which is usually a misspelling.
Result<> CheckFields(const json::object& body, std::initializer_list<std::string_view> known);

}  // namespace berth::api::native
