// The credentials for a registry. They stay in the server's memory, for the length of one build.
#pragma once

#include "base/json.h"
#include "builder/web.h"
#include "egress/sigv4.h"

namespace berth::builder {

struct Login {
  // Takes E2B's `fromImageRegistry`, which may be empty.
  static Result<Login> Parse(const json::object& fields);
  // The value of an Authorization field, or nothing without credentials.
  Task<Result<std::string>> Basic(egress::Dialer& dialer, const Mirrors& mirrors) const;

  std::string user_and_password;
  std::optional<egress::AwsCredentials> aws;
};

}  // namespace berth::builder
