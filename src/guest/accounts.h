// Users and groups, straight from their files: a static program has no NSS.
#pragma once

#include <sys/types.h>

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"

namespace berth::guest {

struct User {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::string home;
  std::vector<gid_t> groups;  // The primary one too.
};

class Accounts {
 public:
  // Skips malformed lines. The daemon's own user exists even if `passwd` lacks it.
  Accounts(std::string_view passwd, std::string_view group);

  const User* Find(std::string_view name) const;
  // Docker's "user[:group]", where either may be a number that has no name.
  std::optional<User> Resolve(std::string_view spec) const;
  // The first from there that neither a user nor a group has.
  id_t FreeId(id_t from) const;
  // Each gives the number if it has no name.
  std::string UserName(uid_t uid) const;
  std::string GroupName(gid_t gid) const;

 private:
  void Add(User user);

  std::map<std::string, User, std::less<>> users_;
  std::map<uid_t, std::string> user_names_;
  std::map<gid_t, std::string> group_names_;
};

// Reads `passwd` and `group` in a folder, and again whenever either has changed.
class AccountFiles {
 public:
  explicit AccountFiles(const fs::path& folder)
      : passwd_(folder / "passwd"), group_(folder / "group") {}

  Result<std::shared_ptr<const Accounts>> Current();

 private:
  using Version = std::array<int64_t, 4>;
  static Version VersionOf(const fs::path& path);

  fs::path passwd_;
  fs::path group_;
  std::array<Version, 2> versions_{};
  std::shared_ptr<const Accounts> accounts_;
};

}  // namespace berth::guest
