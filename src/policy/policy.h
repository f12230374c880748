// What one sandbox may reach, and what is done to its requests. Nothing here touches the network.
#pragma once

#include <algorithm>

#include "policy/address.h"

namespace berth::policy {

// Text, or a placeholder for a secret.
struct Piece {
  enum Kind { kText, kNamedSecret, kRandomizedSecret };

  Kind kind = kText;
  std::string text;  // Or the secret's name, or the random part of its placeholder.
};

struct HeaderRule {
  // Then the guest must send exactly `value` for it to be filled in.
  bool randomized() const {
    return std::ranges::contains(pieces, Piece::kRandomizedSecret, &Piece::kind);
  }

  std::string name;
  std::string value;
  std::vector<Piece> pieces;
};

struct HostRule {
  std::string pattern;
  std::vector<HeaderRule> headers;
};

struct SocksProxy {
  bool operator==(const SocksProxy&) const = default;

  HostAndPort address;
  std::string username;
  std::string password;
  bool tls = false;
  std::string server_name;
  std::string ca_certificates;
};

// What a guest is told is the address of a name that only a proxy can resolve.
inline const Address kUnresolved = asio::ip::make_address("198.18.0.1");

enum class Protocol { kOther, kHttp, kTls };

// A connection, as the guest presents it.
struct Flow {
  Address address;
  uint16_t port = 0;
  Protocol protocol = Protocol::kOther;
  std::string name;  // A valid one, from its Host or its server name; or else empty.
};

struct Verdict {
  enum Action { kDeny, kTunnel, kInspect };
  bool operator==(const Verdict&) const = default;

  Action action = kDeny;
  std::string rule;
  // If so the guest's address is ignored, and the host dials its own answer for the name.
  bool by_name = false;
};

struct Policy {
  // Whether all that is not allowed is denied.
  bool IsAllowList() const;
  bool MayResolve(std::string_view name) const;
  // An exact match, or else the longest wildcard. Null if there is none, or it is passed through.
  const HostRule* RuleFor(std::string_view name) const;

  Verdict CheckAddress(const ClosedRanges& closed, const Address& address) const;
  // Whether the host may dial an address that it has found for the flow's name.
  Verdict CheckResolved(const ClosedRanges& closed, const Flow& flow, const Address& address) const;
  Verdict Decide(const ClosedRanges& closed, const Flow& flow) const;

  std::vector<Range> allowed_ranges;
  std::vector<std::string> allowed_names;
  std::vector<Range> denied_ranges;
  std::vector<std::string> pass_through;
  std::vector<HostRule> rules;
  bool has_dns_servers = true;
  std::optional<SocksProxy> socks;
};

}  // namespace berth::policy
