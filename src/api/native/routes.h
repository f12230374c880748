// Berth's own API, under /berth/v1. docs/openapi.yaml describes it.
#pragma once

#include "api/lookup.h"
#include "api/router.h"
#include "builder/builder.h"

namespace berth::api::native {

void AddSandboxRoutes(Router& router, fleet::Fleet& fleet);
void AddBuildRoutes(Router& router, templates::Library& library, builder::Builder& builder);
void AddSecretRoutes(Router& router, records::Records& records, secrets::Vault& vault);

// Unlike E2B's, this API refuses a field that it does not know, which is usually a misspelling.
Result<> CheckFields(const json::object& body, std::initializer_list<std::string_view> known);

}  // namespace berth::api::native
