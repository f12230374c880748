// What the server must read from the host while it can still see it.
#pragma once

#include "server/console.h"
#include "server/data_folder.h"
#include "server/settings.h"

namespace berth::server {

// Its lines that are not blank, the same however an editor saved them.
Result<std::string> ReadTyped(const fs::path& file);

Result<egress::Settings> ReadEgress(const Settings& settings);
Result<tls::Trust> ReadTrust(const Settings& settings);

struct Surroundings {
  static Result<Surroundings> Read(const Settings& settings, const DataFolder& folder,
                                   const http::Endpoint& listening);

  builder::Mirrors mirrors;
  Result<> kvm;
  std::string boot_id;
  std::string domain;
  Keyring keys;
  egress::Settings egress;
  tls::Trust trust;
  tls::Identity identity;     // The operator's, or null.
  UniqueFd certificate_file;  // For that of the authority for *.localhost.
  Console console;
  UniqueFd service_manager;
};

}  // namespace berth::server
