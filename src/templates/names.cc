#include "templates/names.h"

#include "base/text.h"

namespace berth::templates {
namespace {

constexpr size_t kMaxBytes = 128;
constexpr size_t kUuidBytes = 36;

bool IsPlain(std::string_view text, std::string_view others) {
  return IsWord(text, others) && text == Lower(text) && text.size() <= kMaxBytes;
}

}  // namespace

std::string_view WithoutTeam(std::string_view reference) {
  return reference.substr(reference.starts_with(kTeam) ? kTeam.size() : 0);
}

Reference Reference::Split(std::string_view text) {
  const auto [name, tag] = Cut(WithoutTeam(text), ':');
  return {std::string(name), std::string(tag)};
}

Result<Reference> Reference::Parse(std::string_view text, std::string_view field) {
  Reference reference = Split(text);
  if (!IsPlain(reference.name, "_-") || text.ends_with(':') || text.size() > kMaxBytes ||
      !IsPlain(reference.tag_or_default(), "._-")) {
    return Fail(Code::kInvalidArgument,
                "'{}' must be up to {} lower-case letters, digits, '_' and '-', with an optional "
                "':tag' that may also hold '.'",
                field, kMaxBytes);
  }
  return reference;
}

Result<> CheckTag(std::string_view tag) {
  if (tag.size() == kUuidBytes && std::ranges::count(tag, '-') == 4 &&
      tag.find_first_not_of("0123456789abcdef-") == tag.npos) {
    return Fail(Code::kInvalidArgument, "invalid tag '{}': it would pass for a build's id", tag);
  }
  if (IsPlain(tag, "._-")) return {};
  return Fail(Code::kInvalidArgument,
              "invalid tag '{}': a tag is up to {} lower-case letters, digits, '.', '_' and '-'",
              tag.substr(0, kMaxBytes), kMaxBytes);
}

}  // namespace berth::templates
