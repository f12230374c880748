#include <sys/stat.h>

#include "guest/build/routes.h"
#include "guest/files/tree.h"
#include "guest/rpc.h"

namespace berth::guest {
namespace {

constexpr size_t kMaxNameBytes = 32;

Result<> AddLine(const fs::path& file, std::string_view name, std::string_view rest) {
  const std::string present = "\n" + ReadFile(file).value_or("");
  if (present.contains(fmt::format("\n{}:", name))) return {};
  const std::string line = fmt::format("{}:{}\n", name, rest);
  return EnsureText(file, "\n" + line, line);
}

Result<> MakeHome(const User& user) {
  if (fs::exists(user.home)) return {};
  TRY(MakeDirectories("/home", User()));
  TRY(MakeDirectories(user.home, user));
  std::error_code none;
  fs::copy("/etc/skel", user.home, fs::copy_options::recursive | fs::copy_options::copy_symlinks,
           none);
  for (const auto& entry : fs::recursive_directory_iterator(user.home)) {
    TRY(Check(lchown(entry.path().c_str(), user.uid, user.gid), "chown {}", entry.path().native()));
  }
  return {};
}

Result<> Add(const Accounts& accounts, const std::string& name, id_t first_id) {
  if (!IsWord(name, "._-") || name.size() > kMaxNameBytes || !std::isalpha(name.front())) {
    return Fail(Code::kInvalidArgument, "'{}' is neither a user nor a valid name for one", name);
  }
  const id_t id = accounts.FreeId(first_id);
  const auto in_own_group = accounts.Resolve("0:" + name);
  const User user{name, id, in_own_group ? in_own_group->gid : id, "/home/" + name};
  TRY(AddLine("/etc/passwd", "root", "x:0:0:root:/root:/bin/bash"));
  TRY(AddLine("/etc/passwd", name, fmt::format("x:{}:{}::{}:/bin/bash", id, user.gid, user.home)));
  TRY(AddLine("/etc/group", "root", "x:0:"));
  TRY(AddLine("/etc/group", name, fmt::format("x:{}:", id)));
  if (fs::exists("/etc/shadow")) TRY(AddLine("/etc/shadow", name, "*:::::::"));
  return MakeHome(user);
}

Result<json::object> Ensure(Sandbox& sandbox, const json::object& request) {
  const auto spec = TRY(Required<std::string>(request, "name"));
  const std::string name(Cut(spec, ':').first);
  const bool missing = !TRY(sandbox.accounts())->Resolve(name);
  if (missing) TRY(Add(*TRY(sandbox.accounts()), name, TRY(Required<int64_t>(request, "firstId"))));
  const User user = TRY(sandbox.CallerNamed(spec)).user;
  const std::string line = fmt::format("{} ALL=(ALL:ALL) NOPASSWD: ALL\n", user.name);
  if (TRY(OptionalOr<bool>(request, "admin")))
    TRY(EnsureText("/etc/sudoers.d/admins", line, line, 0440));
  return json::object{{"added", missing}};
}

}  // namespace

Task<Result<>> AddUser(Sandbox& sandbox, http::Exchange& exchange) {
  const json::object request = CO_TRY(co_await ReadObject(exchange));
  const json::object outcome = CO_TRY(Caught([&] { return Ensure(sandbox, request); }));
  co_return co_await exchange.Reply(http::JsonResponse(200, outcome));
}

}  // namespace berth::guest
