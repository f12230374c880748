// What E2B's and Berth's calls on secrets share.
#pragma once

#include "records/records.h"

namespace berth::api {

Result<records::SecretRecord> FindSecret(records::Records& records, std::string_view id_or_name);
// Not yet stored. It reads `randomizedPlaceholder`.
Result<records::SecretRecord> NewSecret(std::string_view name, const json::object& body);
// Leaves the record's metadata as it is if the body has none.
Result<> ReadMetadata(const json::object& body, records::SecretRecord& record);

json::object SecretView(const records::SecretRecord& record, bool with_placeholder);

}  // namespace berth::api
