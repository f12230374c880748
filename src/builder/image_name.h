// An image's name as Docker reads it: "[registry/]repository[:tag][@digest]".
#pragma once

#include <string>

#include "base/result.h"

namespace berth::builder {

inline constexpr std::string_view kDockerHub = "docker.io";

struct ImageName {
  static Result<ImageName> Parse(std::string_view text);
  // In its shortest form, but with the tag.
  std::string ToString() const;

  std::string registry;
  std::string repository;
  std::string version;  // The digest if there is one, or else the tag.
};

bool IsDigest(std::string_view text);

}  // namespace berth::builder
