// Certificates: the operator's, and those that Berth issues.
#pragma once

#include <map>
#include <memory>

#include "base/result.h"
#include "base/time.h"

namespace berth::tls {

// A certificate with its key.
struct Credentials;
using Identity = std::shared_ptr<const Credentials>;

// From a certificate, any chain after it, and a key.
Result<Identity> ParseIdentity(std::string_view pem);

class Authority {
 public:
  // A new key and certificate, as PEM. With `only_localhost`, it can vouch for no other name.
  static std::string Generate(std::string_view title, bool only_localhost);
  explicit Authority(Identity root);

  // Its own certificate as PEM, and the name under which OpenSSL looks for it in a folder.
  std::string Certificate() const;
  std::string FileName() const;

  bool HasIssued(const std::string& name) const { return issued_.contains(name); }
  // The name must be a valid host name. One for "localhost" also covers 127.0.0.1.
  Identity Issue(const std::string& name);

 private:
  Identity root_;
  Identity leaf_key_;
  std::map<std::string, Identity> issued_;
  Time cleared_at_;
};

}  // namespace berth::tls
