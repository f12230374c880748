#include "guest/files/metadata.h"

#include <linux/limits.h>
#include <sys/xattr.h>

#include <algorithm>

namespace berth::guest {
namespace {

constexpr std::string_view kFieldPrefix = "X-Metadata-";
constexpr std::string_view kAttributePrefix = "user.e2b.";
constexpr size_t kMaxKeyBytes = XATTR_NAME_MAX - kAttributePrefix.size();
constexpr size_t kMaxTotalBytes = 4096;

// Calls one of the xattr functions for a size and then, only if there is any, for the data.
template <class Get>
std::string Fetch(Get get) {
  std::string data(std::max<ssize_t>(get(nullptr, 0), 0), '\0');
  if (!data.empty()) data.resize(std::max<ssize_t>(get(data.data(), data.size()), 0));
  return data;
}

std::vector<std::string> KeysIn(std::string_view attribute_names) {
  std::vector<std::string> keys;
  for (const auto name : Split(attribute_names, '\0')) {
    if (name.starts_with(kAttributePrefix)) keys.emplace_back(name.substr(kAttributePrefix.size()));
  }
  return keys;
}

std::string AttributeName(std::string_view key) {
  return std::string(kAttributePrefix).append(key);
}

}  // namespace

Result<StringMap> ParseMetadata(const http::Headers& headers) {
  StringMap metadata;
  size_t total = 0;
  for (const auto& [name, value] : headers) {
    if (name.size() <= kFieldPrefix.size() ||
        !EqualsIgnoreCase(name.substr(0, kFieldPrefix.size()), kFieldPrefix)) {
      continue;
    }
    std::string key = Lower(name.substr(kFieldPrefix.size()));
    if (key.size() > kMaxKeyBytes) {
      return Fail(Code::kInvalidArgument, "a metadata key is longer than {} bytes", kMaxKeyBytes);
    }
    if (!std::ranges::all_of(value, [](char byte) { return byte >= ' ' && byte <= '~'; })) {
      return Fail(Code::kInvalidArgument, "the metadata '{}' is not printable ASCII", key);
    }
    total += key.size() + value.size();
    metadata.emplace(std::move(key), value);
  }
  if (total > kMaxTotalBytes) {
    return Fail(Code::kInvalidArgument, "the metadata is larger than {} bytes", kMaxTotalBytes);
  }
  return metadata;
}

StringMap ReadMetadata(const std::string& path) {
  StringMap metadata;
  for (const auto& key : KeysIn(Fetch(std::bind_front(listxattr, path.c_str())))) {
    metadata[key] = Fetch(std::bind_front(getxattr, path.c_str(), AttributeName(key).c_str()));
  }
  return metadata;
}

Result<> WriteMetadata(int fd, const StringMap& metadata) {
  for (const auto& key : KeysIn(Fetch(std::bind_front(flistxattr, fd)))) {
    if (metadata.contains(key)) continue;
    TRY(Check(fremovexattr(fd, AttributeName(key).c_str()), "remove the metadata '{}'", key));
  }
  for (const auto& [key, value] : metadata) {
    // On a file system that has no attributes, the upload's reply shows that none were kept.
    if (fsetxattr(fd, AttributeName(key).c_str(), value.data(), value.size(), 0) < 0 &&
        errno != ENOTSUP) {
      return FailErrno("store the metadata '{}'", key);
    }
  }
  return {};
}

}  // namespace berth::guest
