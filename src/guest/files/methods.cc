#include "guest/files/methods.h"

#include <sys/stat.h>

#include "guest/directory.h"
#include "guest/files/entry.h"
#include "guest/files/tree.h"

namespace berth::guest {
namespace {

Result<json::object> EntryReply(const std::string& path, const Caller& caller) {
  return json::object{{"entry", TRY(DescribeEntry(path, *caller.accounts))}};
}

// For what a call destroys, where an empty path must not mean the workdir.
Result<std::string> ExplicitPath(const Call& call, const Caller& caller, std::string_view key) {
  const auto path = TRY(OptionalOr<std::string>(call.request, key));
  if (path.empty()) return Fail(Code::kInvalidArgument, "'{}' is required", key);
  return caller.Resolve(path);
}

Task<Result<json::object>> Stat(Sandbox& sandbox, Call& call) {
  const Caller caller = CO_TRY(sandbox.CallerOf(call.head()));
  co_return EntryReply(CO_TRY(caller.PathIn(call.request)), caller);
}

Task<Result<json::object>> MakeDir(Sandbox& sandbox, Call& call) {
  const Caller caller = CO_TRY(sandbox.CallerOf(call.head()));
  const std::string path = CO_TRY(caller.PathIn(call.request));
  if (RequireDirectory(path)) {
    co_return Fail(Code::kAlreadyExists, "the directory '{}' already exists", path);
  }
  CO_TRY(MakeDirectories(path, caller.user));
  co_return EntryReply(path, caller);
}

Task<Result<json::object>> Move(Sandbox& sandbox, Call& call) {
  const Caller caller = CO_TRY(sandbox.CallerOf(call.head()));
  const std::string source = CO_TRY(ExplicitPath(call, caller, "source"));
  const std::string destination = CO_TRY(ExplicitPath(call, caller, "destination"));
  struct stat status;
  CO_TRY(Check(lstat(source.c_str(), &status), "move {}", source));
  CO_TRY(MakeDirectories(ParentOf(destination), caller.user));
  if (rename(source.c_str(), destination.c_str()) < 0) {
    if (errno == ENOTDIR) errno = EEXIST;  // A file is in the way; nothing is missing.
    co_return FailErrno("move {} to {}", source, destination);
  }
  co_return EntryReply(destination, caller);
}

Task<Result<json::object>> Remove(Sandbox& sandbox, Call& call) {
  const Caller caller = CO_TRY(sandbox.CallerOf(call.head()));
  const std::string path = CO_TRY(ExplicitPath(call, caller, "path"));
  if (const auto name = BaseName(path); name == "/" || name == "." || name == "..") {
    co_return Fail(Code::kInvalidArgument, "'{}' cannot be removed", path);
  }
  CO_TRY(co_await RemoveTree(path));
  co_return json::object();
}

// Leaves out what vanishes or cannot be read on the way, as much of /proc does.
Task<Result<>> ListChildren(const std::string& path, const std::vector<Child>& children,
                            int64_t depth, const Accounts& accounts, ListReply& reply) {
  for (const Child& child : children) {
    const std::string child_path = JoinPath(path, child.name);
    auto entry = DescribeEntry(child_path, accounts);
    if (!entry) continue;
    CO_TRY(co_await reply.Add(std::move(*entry)));
    if (!child.is_directory || depth <= 1) continue;
    if (const auto below = ReadDirectory(child_path)) {
      CO_TRY(co_await ListChildren(child_path, *below, depth - 1, accounts, reply));
    }
  }
  co_return Ok();
}

Task<Result<>> ListDir(Sandbox& sandbox, Call& call, ListReply& reply) {
  const Caller caller = CO_TRY(sandbox.CallerOf(call.head()));
  const std::string path = CO_TRY(caller.PathIn(call.request));
  const auto depth = CO_TRY(OptionalOr<int64_t>(call.request, "depth"));
  if (depth < 0) co_return Fail(Code::kInvalidArgument, "'depth' cannot be negative");
  CO_TRY(RequireDirectory(path));
  const std::vector<Child> children = CO_TRY(ReadDirectory(path));
  co_return co_await ListChildren(path, children, depth, *caller.accounts, reply);
}

}  // namespace

Routes FilesystemRoutes(Sandbox& sandbox) {
  const auto bound = [&](auto method) { return std::bind_front(method, std::ref(sandbox)); };
  return {
      {"POST /filesystem.Filesystem/Stat", Unary(bound(Stat))},
      {"POST /filesystem.Filesystem/MakeDir", Unary(bound(MakeDir))},
      {"POST /filesystem.Filesystem/Move", Unary(bound(Move))},
      {"POST /filesystem.Filesystem/Remove", Unary(bound(Remove))},
      {"POST /filesystem.Filesystem/ListDir", UnaryList("entries", bound(ListDir))},
  };
}

}  // namespace berth::guest
