// Applies a host's rule to one request.
#pragma once

#include "egress/masker.h"
#include "egress/oauth.h"
#include "secrets/vault.h"

namespace berth::egress {

struct Injection {
  std::string_view tenant;
  Masker masker;  // For every secret of the rule, whether or not this request carries it.
  std::vector<std::string> used;       // The secrets' names.
  std::vector<std::string> withheld;   // By a binding, or as the header was not sent exactly.
  std::vector<std::string> tokens_of;  // The ids of the OAuth secrets among those used.
  std::optional<std::string> body;     // If it had to be read, to sign it.
  Turns* large_bodies = nullptr;       // Each such body needs one of these turns, if it is large.
  std::shared_ptr<void> turn;
};

class Injector {
 public:
  Injector(secrets::Vault& vault, Dialer& dialer) : vault_(vault), tokens_(dialer) {}

  // Changes the exchange's request. Secrets are read anew each time. An error is fit for the guest.
  Task<Result<>> Apply(const policy::HostRule& rule, std::string_view host,
                       http::Exchange& exchange, Injection& injection);
  void NoteStatus(const Injection& injection, int status);

 private:
  struct Found {
    records::SecretRecord record;
    secrets::Secret secret;
  };

  Result<Found> Find(std::string_view tenant, const policy::Piece& placeholder, Masker& masker);
  Task<Result<std::string>> Expand(const Found& found, Injection& injection);

  secrets::Vault& vault_;
  Tokens tokens_;
};

}  // namespace berth::egress
