// How templates and snapshots are named: "[berth/]name[:tag]".
#pragma once

#include <string>

#include "base/result.h"

namespace berth::templates {

// E2B puts a team before each name.
inline constexpr std::string_view kTeam = "berth/";
inline constexpr std::string_view kDefaultTag = "default";

struct Reference {
  // For looking one up. It takes any text.
  static Reference Split(std::string_view text);
  // For giving one. `field` is for the error.
  static Result<Reference> Parse(std::string_view text, std::string_view field);
  std::string_view tag_or_default() const { return tag.empty() ? kDefaultTag : tag; }
  std::string WithTag() const { return fmt::format("{}:{}", name, tag_or_default()); }

  std::string name;
  std::string tag;  // Empty if none was given.
};

std::string_view WithoutTeam(std::string_view reference);
Result<> CheckTag(std::string_view tag);

}  // namespace berth::templates
