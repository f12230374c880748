// OAuth access tokens, fetched with a client's credentials and shared by all sandboxes.
#pragma once

#include "egress/dialer.h"
#include "records/types.h"
#include "secrets/secret.h"

namespace berth::egress {

struct Token {
  std::string text;
  std::chrono::seconds life{};
};

class Tokens {
 public:
  explicit Tokens(Dialer& dialer) : dialer_(dialer) {}

  // One that is not about to expire. An error holds nothing of the token server's reply.
  Task<Result<std::string>> Get(records::SecretRecord record, secrets::Secret secret);
  // The latest few, which may still be valid.
  std::vector<std::string> Known(const std::string& secret_id) const;
  // An API has refused it, so the next Get fetches another; but not more often than every few
  // seconds.
  void Doubt(const std::string& secret_id);

 private:
  struct Entry {
    explicit Entry(const Executor& executor) : fetching(executor) {}

    int64_t version = 0;
    Result<std::string> outcome;
    std::vector<std::string> known;
    Clock::time_point fetched_at;
    Clock::time_point renew_at;
    Turns fetching;
  };

  Task<Result<Token>> Fetch(const secrets::Secret& secret);

  Dialer& dialer_;
  std::map<std::string, Entry> entries_;
};

Result<Token> ParseTokenReply(std::string_view body);

}  // namespace berth::egress
