// What E2B's and Berth's calls on secrets share.
#pragma once

#include "api/router.h"

namespace berth::api {

// By the id or name in the call's path.
Result<records::SecretRecord> FindSecret(records::Records& records, const Call& call);
// Not yet stored. It reads `randomizedPlaceholder`.
Result<records::SecretRecord> NewSecret(Call& call, std::string_view name);
// Leaves the record's metadata as it is if the body has none.
Result<> ReadMetadata(const json::object& body, records::SecretRecord& record);

json::object SecretView(const records::SecretRecord& record, bool with_placeholder);

}  // namespace berth::api
