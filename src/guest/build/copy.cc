// Docker's COPY: folders merge and keep their owners and modes, and files replace files.
#include <fcntl.h>
#include <sys/stat.h>

#include "base/defer.h"
#include "guest/build/routes.h"
#include "guest/build/tar_reader.h"
#include "guest/directory.h"
#include "guest/files/tree.h"
#include "guest/rpc.h"

namespace berth::guest {
namespace {

constexpr size_t kMaxMembers = 1'000'000;

using Listing = std::map<std::string, mode_t, std::less<>>;

// Checks the whole archive before anything is written.
Result<Listing> ListMembers(const fs::path& archive, int64_t max_bytes) {
  Listing listing;
  size_t count = 0;
  int64_t room = max_bytes;
  TRY(ForEachMember(archive, [&](const Member& member) -> Result<> {
    if (member.size > room || ++count > kMaxMembers) {
      return Fail(Code::kTooLarge,
                  "the files unpack to more than {} MiB (--max-image-mib) or {} names",
                  max_bytes >> 20, kMaxMembers);
    }
    room -= member.size;
    if (member.mode == 0 && !listing.contains(member.link)) {
      return Fail(Code::kInvalidArgument, "the link '{}' leads outside the archive", member.path);
    }
    for (fs::path above = fs::path(member.path).parent_path(); !above.empty();
         above = above.parent_path()) {
      if (S_ISDIR(listing.emplace(above, S_IFDIR).first->second)) continue;
      return Fail(Code::kInvalidArgument, "'{}' leads outside the archive, through '{}'",
                  member.path, above.native());
    }
    listing[member.path] = member.mode;
    return {};
  }));
  return listing;
}

// What of the archive is copied: the source itself or, if it is a pattern, its fixed folder.
Result<std::string> TopOf(const Listing& listing, std::string_view source) {
  std::string top = TRY(InnerPath(source));
  if (const size_t wild = top.find_first_of("*?[{"); wild != top.npos && !listing.contains(top)) {
    top = fs::path(top.substr(0, wild + 1)).parent_path();
  }
  if (top.empty() ? !listing.empty() : listing.contains(top)) return top;
  return Fail(Code::kNotFound, "the uploaded files have no '{}'", source);
}

class Writer {
 public:
  Writer(std::string top, std::string destination, User owner, std::optional<mode_t> mode)
      : top_(std::move(top)),
        destination_(std::move(destination)),
        owner_(std::move(owner)),
        mode_(mode) {}

  Result<> Write(const Member& member) {
    const auto place = PlaceOf(member.path);
    if (!place) return {};
    const char* path = place->c_str();
    if (S_ISDIR(member.mode) && RequireDirectory(*place)) return {};
    TRY(MakeDirectories(ParentOf(*place), owner_));
    if (unlink(path) < 0 && errno != ENOENT) return FailErrno("cannot replace '{}'", path);
    TRY(Make(member, *place));
    if (member.mode == 0) return {};
    TRY(Check(lchown(path, owner_.uid, owner_.gid), "chown '{}'", path));
    if (S_ISLNK(member.mode)) return {};
    TRY(Check(chmod(path, mode_.value_or(member.mode & 07777)), "chmod '{}'", path));
    const std::array<timespec, 2> times = {{{member.modified}, {member.modified}}};
    return Check(utimensat(AT_FDCWD, path, times.data(), 0), "date '{}'", path);
  }

 private:
  std::optional<std::string> PlaceOf(std::string_view path) const {
    if (path == top_) return destination_;
    if (top_.empty()) return JoinPath(destination_, path);
    if (!path.starts_with(top_ + "/")) return std::nullopt;
    return JoinPath(destination_, path.substr(top_.size() + 1));
  }

  Result<> Make(const Member& member, const std::string& place) const {
    const char* path = place.c_str();
    if (S_ISREG(member.mode))
      return member.write_to(TRY(Open(place, O_WRONLY | O_CREAT | O_EXCL)).get());
    if (S_ISDIR(member.mode)) return Check(mkdir(path, 0700), "create '{}'", path);
    if (S_ISLNK(member.mode)) return Check(symlink(member.link.c_str(), path), "create '{}'", path);
    if (member.mode == 0) {
      return Check(link(PlaceOf(member.link).value_or("").c_str(), path), "link '{}'", path);
    }
    return Fail(Code::kInvalidArgument, "'{}' is not a file, a folder or a link", member.path);
  }

  std::string top_;
  std::string destination_;
  User owner_;
  std::optional<mode_t> mode_;
};

Result<User> ParseOwner(Sandbox& sandbox, std::string owner) {
  if (ParseNumber<uid_t>(owner)) owner += ":" + owner;
  return TRY(sandbox.CallerNamed(owner)).user;
}

Result<> Unpack(Sandbox& sandbox, const json::object& request) {
  const auto archive = TRY(Required<std::string>(request, "archive"));
  const Defer remove([&] { unlink(archive.c_str()); });
  const Listing listing = TRY(ListMembers(archive, TRY(Required<int64_t>(request, "maxBytes"))));
  const std::string top = TRY(TopOf(listing, TRY(Required<std::string>(request, "source"))));

  const Caller caller = TRY(sandbox.CallerNamed(""));
  const auto given = TRY(Required<std::string>(request, "destination"));
  const fs::path workdir = TRY(caller.Resolve(""));
  std::string destination = TRY(caller.Resolve(
      given.starts_with('~') ? given : (workdir / given).lexically_normal().native()));
  const bool into_folder =
      given.ends_with('/') || BaseName(given) == "." || RequireDirectory(destination);
  if (!top.empty() && !S_ISDIR(listing.at(top)) && into_folder) {
    destination = JoinPath(destination, BaseName(top));
  }
  Writer writer(top, destination,
                TRY(ParseOwner(sandbox, TRY(Required<std::string>(request, "owner")))),
                TRY(Optional<int64_t>(request, "mode")));
  return ForEachMember(archive, std::bind_front(&Writer::Write, &writer));
}

}  // namespace

Task<Result<>> Copy(Sandbox& sandbox, http::Exchange& exchange) {
  const json::object request = CO_TRY(co_await ReadObject(exchange));
  CO_TRY(Unpack(sandbox, request));
  co_return co_await exchange.Reply({204});
}

}  // namespace berth::guest
