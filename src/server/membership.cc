#include "server/membership.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "artifacts/s3.h"
#include "base/random.h"
#include "crypto/digest.h"

namespace berth::server {
namespace {

constexpr const char* kDatabaseAuthority = "database-ca.pem";

}  // namespace

Result<SharedRecords> SharedRecords::Read(const Settings& settings, const tls::Trust& trust) {
  if (settings.bucket.url.empty())
    return Fail(Code::kInvalidArgument, "--database needs --bucket; give both");
  // Only to check its settings, before anything is written to the database.
  TRY(artifacts::S3::Open(settings.bucket, /*egress=*/{}, trust));
  TRY(records::Records::PrepareToConnect());
  SharedRecords shared;
  shared.url_ = settings.cluster.database;
  for (const char* name : {"resolv.conf", "hosts"})
    shared.files_[name] = ReadFile(fs::path("/etc") / name).value_or("");
  if (!settings.cluster.database_ca.empty())
    shared.files_[kDatabaseAuthority] = TRY(ReadTyped(settings.cluster.database_ca));
  return shared;
}

Result<records::Records> SharedRecords::Connect() const {
  mkdir("/etc", 0700);
  for (const auto& [name, text] : files_) TRY(WriteFile("/etc/" + name, text));
  return records::Records::Connect(
      url_, files_.contains(kDatabaseAuthority) ? fmt::format("/etc/{}", kDatabaseAuthority) : "");
}

Result<std::optional<Membership>> Membership::Read(const Settings& settings,
                                                   const DataFolder& folder,
                                                   const Surroundings& surroundings) {
  const ClusterSettings& cluster = settings.cluster;
  if (cluster.database.empty()) {
    if (cluster.peer_listen.empty() && !cluster.drain_on_stop) return std::nullopt;
    return Fail(Code::kInvalidArgument,
                "peer-listen and drain-on-stop are for a cluster; give database too");
  }
  if (settings.master_key_file.empty() || settings.api_key_file.empty())
    return Fail(Code::kInvalidArgument,
                "database needs master-key-file and api-key-file, the same on every node");
  const auto endpoint = http::ParseEndpoint(cluster.peer_listen);
  if (!endpoint || endpoint->address().is_unspecified())
    return Fail(Code::kInvalidArgument,
                "peer-listen must be the address and port at which other nodes reach this one, "
                "like 10.0.0.5:7861");
  utsname host{};
  uname(&host);
  const std::string name = cluster.node.empty() ? host.nodename : cluster.node;
  if (!IsWord(name, "-_.") || name.size() > 253)
    return Fail(Code::kInvalidArgument, "node must be letters, digits, '-', '_' and '.'");
  SharedRecords shared = TRY(SharedRecords::Read(settings, surroundings.trust));
  UniqueFd listener = TRY(http::Listen(*endpoint));
  // Another machine with this name must not take these sandboxes for its own, and end them.
  const std::string place =
      Hex(Sha256(surroundings.boot_id + folder.path().native())).substr(0, 12);
  std::string address =
      fmt::format("{}:{}", cluster.peer_listen.substr(0, cluster.peer_listen.rfind(':')),
                  http::LocalEndpoint(listener.get()).port());
  return Membership{std::move(shared), name + "/" + place, std::move(address), std::move(listener)};
}

}  // namespace berth::server
