// The folder of artifacts. The server knows which of them are in use, and has the rest removed.
#pragma once

#include <functional>
#include <map>

#include "helper/host.h"

namespace berth::helper {

inline constexpr const char* kImageFile = "root.erofs";

// Root runs programs from kits, so the prefix keeps a snapshot from being taken for one.
Result<fs::path> ArtifactNamed(const slot::Name& name, std::string_view prefix = "");
inline Result<fs::path> SnapshotNamed(const slot::Name& name) {
  return ArtifactNamed(name, slot::kSnapshotPrefix);
}
inline Result<fs::path> ImageNamed(const slot::Name& name) {
  return ArtifactNamed(name, slot::kImagePrefix);
}
// Either of those two.
Result<fs::path> PortableNamed(const slot::Name& name);
// A file of their names, a line each.
Result<UniqueFd> ListArtifacts();
// The same of snapshots and images, with their bytes, least recently used first.
Result<UniqueFd> ListCached();
void RemoveArtifact(const fs::path& artifact);
// Removes it unless it is a slot's image, and says whether it did.
bool Evict(const Host& host, const fs::path& artifact);

// Each copies files in, unless the same are there already, so that a rebuild cannot change them
// under sandboxes and snapshots. It returns the artifact's name.
using Files = std::map<fs::path, fs::path>;  // From a name in the artifact to its source.
Result<std::string> StoreKit(const Files& files,
                             const std::function<Result<>(const fs::path& kit)>& finish = {});
Result<std::string> StoreImage(const fs::path& file);

// For an image that a guest has made. The host never looks inside it.
Result<UniqueFd> CreateImage(const fs::path& image);
Result<uint64_t> SealImage(const fs::path& image);

// Makes the folder, all that it holds and its own name survive a power cut.
Result<> SyncTree(const fs::path& folder);

}  // namespace berth::helper
