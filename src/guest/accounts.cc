#include "guest/accounts.h"

#include <sys/stat.h>

#include "base/text.h"

namespace berth::guest {
namespace {

std::string_view Column(std::string_view line, int index) {
  for (; index > 0; --index) line = Cut(line, ':').second;
  return Cut(line, ':').first;
}

std::string NameOrNumber(const std::map<id_t, std::string>& names, id_t id) {
  const auto found = names.find(id);
  return found == names.end() ? std::to_string(id) : found->second;
}

// The highest number means "unchanged" to the kernel.
std::optional<id_t> ParseId(std::string_view text) {
  const auto id = ParseNumber<id_t>(text);
  return id == std::numeric_limits<id_t>::max() ? std::nullopt : id;
}

Result<std::string> ReadIfPresent(const fs::path& path) {
  auto text = ReadFile(path);
  if (!text && text.error().error_number == ENOENT) return "";
  return text;
}

}  // namespace

Accounts::Accounts(std::string_view passwd, std::string_view group) {
  for (const auto line : Split(passwd, '\n')) {
    const auto uid = ParseNumber<uid_t>(Column(line, 2));
    const auto gid = ParseNumber<gid_t>(Column(line, 3));
    if (uid && gid) Add({std::string(Column(line, 0)), *uid, *gid, std::string(Column(line, 5))});
  }
  if (const uid_t own = geteuid(); !user_names_.contains(own)) {
    Add({own == 0 ? "root" : std::to_string(own), own, getegid()});
  }
  for (const auto line : Split(group, '\n')) {
    const auto gid = ParseNumber<gid_t>(Column(line, 2));
    if (!gid) continue;
    group_names_.emplace(*gid, Column(line, 0));
    for (const auto member : Split(Column(line, 3), ',')) {
      const auto user = users_.find(member);
      if (user != users_.end() && user->second.gid != *gid) user->second.groups.push_back(*gid);
    }
  }
}

void Accounts::Add(User user) {
  if (!user.home.starts_with('/')) user.home = "/";
  user.groups = {user.gid};
  user_names_.emplace(user.uid, user.name);
  users_.emplace(user.name, user);
}

const User* Accounts::Find(std::string_view name) const {
  const auto found = users_.find(name);
  return found == users_.end() ? nullptr : &found->second;
}

std::optional<User> Accounts::Resolve(std::string_view spec) const {
  const auto [name, group] = Cut(spec, ':');
  const auto uid = ParseId(name);
  const User* known = Find(uid && !users_.contains(name) ? UserName(*uid) : std::string(name));
  if (known == nullptr && !uid) return std::nullopt;
  User user = known != nullptr ? *known : User{std::string(name), *uid, 0, "/", {0}};
  if (group.empty()) return user;
  const auto named = std::ranges::find(
      group_names_, group, [](const auto& entry) { return std::string_view(entry.second); });
  const auto gid = named != group_names_.end() ? named->first : ParseId(group);
  if (!gid) return std::nullopt;
  user.gid = *gid;
  user.groups = {*gid};
  return user;
}

id_t Accounts::FreeId(id_t from) const {
  id_t id = from;
  while (user_names_.contains(id) || group_names_.contains(id)) ++id;
  return id;
}

std::string Accounts::UserName(uid_t uid) const { return NameOrNumber(user_names_, uid); }
std::string Accounts::GroupName(gid_t gid) const { return NameOrNumber(group_names_, gid); }

AccountFiles::Version AccountFiles::VersionOf(const fs::path& path) {
  struct stat status;
  if (stat(path.c_str(), &status) < 0) return {};
  return {static_cast<int64_t>(status.st_ino), status.st_size, status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

Result<std::shared_ptr<const Accounts>> AccountFiles::Current() {
  const std::array versions = {VersionOf(passwd_), VersionOf(group_)};
  if (!accounts_ || versions != versions_) {
    const std::string passwd = TRY(ReadIfPresent(passwd_));
    const std::string group = TRY(ReadIfPresent(group_));
    accounts_ = std::make_shared<const Accounts>(passwd, group);
    versions_ = versions;
  }
  return accounts_;
}

}  // namespace berth::guest
