// The data folder, as root sees it before the server drops its privileges.
//
//   lock      held by the running server, and holding its pid
//   env       how to point an SDK at the server; written each time it becomes ready
//   master.key, localhost-ca.pem
//   server/   the server's own, and all that it can see once it runs
//   host/     berth-helper's: slots, snapshots, and the programs and images that they use
#pragma once

#include <string>

#include "base/fd.h"
#include "http/server.h"

namespace berth::server {

Result<> RequireRoot();

class DataFolder {
 public:
  // Creates it if need be, and locks it for the life of this object.
  static Result<DataFolder> Lock(const fs::path& path);

  DataFolder(DataFolder&&) = default;
  // Nobody should signal a pid that another process may have by then.
  ~DataFolder() { std::ignore = ftruncate(lock_.get(), 0); }

  const fs::path& path() const { return path_; }

  // Writes the next `env`, for the helper to publish. Returns the API key in it, which is
  // `given`, or else the present one's if there is one.
  Result<std::string> DraftEnv(const http::Endpoint& listening, std::string_view domain,
                               std::optional<std::string> given) const;
  // Makes it, with a new key, if there is none.
  Result<fs::path> MasterKeyFile() const;

  // Gives up root and most system calls for good, and makes `server/` the root folder.
  Result<> Confine(uid_t uid) const;

 private:
  DataFolder(fs::path path, UniqueFd lock) : path_(std::move(path)), lock_(std::move(lock)) {}

  fs::path path_;
  UniqueFd lock_;
};

}  // namespace berth::server
