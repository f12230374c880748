// A sandbox's network settings: E2B's `network` object, with `allow_internet_access` and Berth's
// `passThroughHosts` among its members.
#pragma once

#include "base/json.h"
#include "policy/policy.h"

namespace berth::policy {

struct Network {
  // An error names the entry at fault, but never a header's value or a password.
  static Result<Network> Parse(const json::object& given);
  // With the egress settings of `update` in place of its own.
  Result<Network> Updated(const json::object& update) const;
  // As a client may see it, without credentials.
  json::object Public() const;
  bool allows_internet() const;
  // The Host that a port is given, if there is a mask.
  std::string MaskedHost(uint16_t port) const;

  json::object settings;  // Only what Berth knows, and was given.
  Policy egress;
  bool public_traffic = true;
  bool expose_localhost = true;
  std::string host_mask;
  std::vector<uint16_t> https_ports;
};

// Whether many servers take the method or the path from this header instead.
bool OverridesRequestLine(std::string_view header_name);
bool FitsInHeader(std::string_view value);
// Each must be a name or a wildcard. `field` is for the error.
Result<std::vector<std::string>> ParsePatterns(const json::object& object, std::string_view field);

}  // namespace berth::policy
