#include "helper/artifacts.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <boost/container_hash/hash.hpp>

#include "helper/sparse.h"

namespace berth::helper {
namespace {

Result<> RequireFile(const fs::path& file) {
  if (fs::is_regular_file(file)) return {};
  return Fail(Code::kNotFound, "{} is missing", file.native());
}

Result<UniqueFd> Listing(std::string_view lines) {
  UniqueFd file = TRY(Own(memfd_create("artifacts", MFD_CLOEXEC), "list the artifacts"));
  TRY(WriteAll(file.get(), lines));
  return file;
}

// `fill` gets the draft by its real path, since a link cannot cross from one mount to another.
template <class Function>
Result<std::string> Store(std::string name, Function fill) {
  if (fs::exists(kArtifactFolder / name)) return name;
  const fs::path draft = fs::current_path() / "host/artifacts/draft";
  fs::remove_all(draft);
  fs::create_directory(draft);
  TRY(fill(draft));
  TRY(SyncTree(draft));
  fs::rename(draft, draft.parent_path() / name);
  return name;
}

}  // namespace

Result<fs::path> ArtifactNamed(const slot::Name& name, std::string_view prefix) {
  const std::string text = TRY(name.Checked());
  if (!text.starts_with(prefix)) return Fail(Code::kInvalidArgument, "invalid name");
  return kArtifactFolder / text;
}

Result<fs::path> PortableNamed(const slot::Name& name) {
  auto image = ImageNamed(name);
  return image ? image : SnapshotNamed(name);
}

Result<UniqueFd> ListArtifacts() {
  std::string names;
  for (const auto& entry : fs::directory_iterator(kArtifactFolder)) {
    names += entry.path().filename().native() + '\n';
  }
  return Listing(names);
}

Result<UniqueFd> ListCached() {
  std::multimap<fs::file_time_type, std::string> by_use;
  for (const auto& entry : fs::directory_iterator(kArtifactFolder)) {
    const std::string name = entry.path().filename();
    if (!PortableNamed(slot::Name(name))) continue;
    std::error_code removed;
    uint64_t bytes = 0;
    for (fs::recursive_directory_iterator file(entry, removed); file != std::default_sentinel;
         file.increment(removed)) {
      bytes += AllocatedBytes(*file);
    }
    by_use.emplace(entry.last_write_time(removed), fmt::format("{} {}\n", name, bytes));
  }
  std::string lines;
  for (const auto& [used_at, line] : by_use) lines += line;
  return Listing(lines);
}

bool Evict(const Host& host, const fs::path& artifact) {
  for (const uint32_t number : host.ListSlots()) {
    std::error_code destroyed;
    const auto slot = host.SlotOf(number);
    if (slot && fs::read_symlink(slot->image(), destroyed) == artifact) return false;
  }
  RemoveArtifact(artifact);
  return true;
}

void RemoveArtifact(const fs::path& artifact) {
  // Renamed first, so that half of a kit is never taken for the whole.
  const fs::path doomed = kArtifactFolder / fmt::format("removed-{}", getpid());
  std::error_code error;
  fs::rename(artifact, doomed, error);
  fs::remove_all(error ? artifact : doomed);
}

Result<std::string> StoreKit(const Files& files,
                             const std::function<Result<>(const fs::path&)>& finish) {
  size_t identity = 0;
  for (const auto& [name, source] : files) {
    TRY(RequireFile(source));
    boost::hash_combine(identity, name.native());
    boost::hash_combine(identity, TRY(Checksum(source)));
  }
  return Store(fmt::format("{}{:016x}", slot::kKitPrefix, identity), [&](const fs::path& kit) {
    for (const auto& [name, source] : files) {
      fs::create_directories((kit / name).parent_path());
      fs::copy_file(source, kit / name);
      fs::permissions(kit / name, fs::perms(0755));
    }
    return finish ? finish(kit) : Ok();
  });
}

Result<std::string> StoreImage(const fs::path& file) {
  TRY(RequireFile(file));
  // Its builder replaces an image whole, so these tell it from others, and a link is enough.
  struct stat status{};
  TRY(Check(stat(file.c_str(), &status), "read {}", file.native()));
  const std::string name =
      fmt::format("{}{:x}-{:x}-{:x}", slot::kImagePrefix, status.st_mtim.tv_sec,
                  status.st_mtim.tv_nsec, status.st_size);
  return Store(name, [&](const fs::path& image) {
    if (link(fs::canonical(file).c_str(), (image / kImageFile).c_str()) < 0) {
      fs::copy_file(file, image / kImageFile);
      fs::permissions(image / kImageFile, fs::perms(0644));
    }
    return Ok();
  });
}

Result<UniqueFd> CreateImage(const fs::path& image) {
  TRY(Check(mkdir(image.c_str(), 0755), "create {}", image.native()));
  return Open(image / kImageFile, O_WRONLY | O_CREAT | O_EXCL, 0644);
}

Result<uint64_t> SealImage(const fs::path& image) {
  TRY(SyncTree(image));
  return AllocatedBytes(image / kImageFile);
}

Result<> SyncTree(const fs::path& folder) {
  std::vector<fs::path> paths(fs::recursive_directory_iterator(folder), {});
  paths.insert(paths.end(), {folder, folder.parent_path()});
  // Started together, the writes share one commit of the file system's journal.
  for (const fs::path& path : paths) {
    sync_file_range(TRY(Open(path, O_RDONLY)).get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  for (const fs::path& path : paths) {
    TRY(Check(fsync(TRY(Open(path, O_RDONLY)).get()), "sync {}", path.native()));
  }
  return {};
}

}  // namespace berth::helper
