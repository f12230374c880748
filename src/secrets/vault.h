// All that the records hold under the master key: secrets, network settings and Berth's own keys.
#pragma once

#include "crypto/keyring.h"
#include "policy/network.h"
#include "records/records.h"
#include "secrets/secret.h"
#include "tls/authority.h"

namespace berth::secrets {

class Vault {
 public:
  Vault(records::Records& records, Keyring keys) : records_(records), keys_(std::move(keys)) {}

  // Seals with the first key whatever an older one sealed. Fails if a key is missing.
  Task<Result<>> Renew(std::string node = {});

  // Stores it as the record's next version. Earlier ones are erased.
  Task<Result<records::SecretRecord>> Put(records::SecretRecord record, Secret secret);
  Task<Result<>> Delete(std::string id);
  Result<Secret> Open(const records::SecretRecord& record) const;
  // The secret that a placeholder stands for. One that is randomized does not answer to its name.
  Result<std::optional<records::SecretRecord>> Resolve(std::string_view tenant,
                                                       const policy::Piece& placeholder);

  // For a sandbox's record. The default settings are an empty text.
  std::string Seal(const policy::Network& network) const;
  Result<policy::Network> OpenNetwork(std::string_view sealed) const;

  // The key that a webhook's events are signed with.
  void GiveKey(records::WebhookRecord& webhook) const;
  Result<std::string> KeyOf(const records::WebhookRecord& webhook) const;

  // Each is made on first use. Guests trust the first, and the server's clients may the second.
  Result<tls::Authority> EgressAuthority();
  Result<tls::Authority> LocalhostAuthority();
  Result<tls::Authority> NodeAuthority();
  // The same on every node. It comes after Renew.
  std::string KeyFor(std::string_view purpose) const;

 private:
  Result<tls::Authority> Authority(std::string_view setting, std::string_view title,
                                   bool only_localhost);
  Task<Result<>> EraseOld();

  records::Records& records_;
  Keyring keys_;
  std::string signing_key_;
};

}  // namespace berth::secrets
