// What makes a server a node of a cluster. It is read while the host can still be seen.
#pragma once

#include "records/records.h"
#include "server/data_folder.h"
#include "server/settings.h"
#include "server/surroundings.h"

namespace berth::server {

// Where the shared records are.
class SharedRecords {
 public:
  static Result<SharedRecords> Read(const Settings& settings, const tls::Trust& trust);
  // In the server's own root folder.
  Result<records::Records> Connect() const;

 private:
  std::string url_;
  StringMap files_;  // Those that libpq reads, by their names in /etc.
};

struct Membership {
  // Nothing without a database.
  static Result<std::optional<Membership>> Read(const Settings& settings, const DataFolder& folder,
                                                const Surroundings& surroundings);

  SharedRecords records;
  std::string node;
  std::string address;
  UniqueFd listener;
};

}  // namespace berth::server
