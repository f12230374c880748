// A secret's value, what kind of credential it is, and where it may go.
#pragma once

#include "http/message.h"

namespace berth::secrets {

// Each list that is not empty must match. No sandbox's rule can widen it.
struct Binding {
  bool Admits(std::string_view host, const http::RequestHead& request) const;

  std::vector<std::string> hosts;
  std::vector<std::string> methods;
  std::vector<std::string> path_prefixes;
};

struct Secret {
  enum class Kind { kText, kBasic, kAws, kOauth };

  // From the body of the native API's PUT. An error never quotes the value.
  static Result<Secret> Parse(json::object fields);
  // The fields that are not secret.
  json::object Public() const;
  // Empty if it has no such field.
  std::string Text(std::string_view field) const;

  json::object fields;
  Kind kind = Kind::kText;
  std::string value;  // Without the white space that a file or a paste leaves at its ends.
  Binding binding;
};

struct Url {
  static Result<Url> ParseHttps(std::string_view text);

  std::string authority;
  std::string target;
};

}  // namespace berth::secrets
