// What a request inherits from its sandbox: a user, a folder and variables.
#pragma once

#include <memory>
#include <string>

#include "guest/accounts.h"
#include "http/message.h"
#include "wire/guest.h"

namespace berth::guest {

// The user on whose behalf a request is made.
struct Caller {
  // An absolute path without a trailing slash. Empty means the workdir; others are under home.
  Result<std::string> Resolve(std::string_view path) const;
  // The same for a message's `path`.
  Result<std::string> PathIn(const json::object& message) const;

  User user;
  std::string workdir;
  std::shared_ptr<const Accounts> accounts;
};

class Sandbox {
 public:
  explicit Sandbox(const fs::path& accounts_folder) : account_files_(accounts_folder) {}

  // Until the first call, the default user is the daemon's own.
  void Configure(wire::Init settings) { settings_ = std::move(settings); }
  const StringMap& variables() const { return settings_.envs; }
  // Commands get these too, unless their sandbox has its own.
  void SetDefaultVariables(StringMap variables) { defaults_ = std::move(variables); }
  const StringMap& default_variables() const { return defaults_; }
  Result<std::shared_ptr<const Accounts>> accounts() { return account_files_.Current(); }

  // An empty name means the default user.
  Result<Caller> CallerNamed(std::string_view name);
  // The user that an RPC names in its Authorization field.
  Result<Caller> CallerOf(const http::RequestHead& request);

 private:
  AccountFiles account_files_;
  wire::Init settings_;
  StringMap defaults_;
};

}  // namespace berth::guest
