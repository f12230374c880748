// Addresses, ranges and host names, each in one spelling.
#pragma once

#include <boost/asio/ip/address.hpp>
#include <optional>
#include <span>
#include <vector>

#include "base/async.h"

namespace berth::policy {

using Address = asio::ip::address;

// The IPv4 address that an IPv6 one stands for, by mapping, NAT64 or 6to4; or else itself.
Address Canonical(const Address& address);
std::optional<Address> ParseAddress(std::string_view text);

struct Range {
  // An address, or one with a prefix length.
  static std::optional<Range> Parse(std::string_view text);
  bool Contains(const Address& address) const;

  Address base;
  int bits = 0;
  std::string text;
};

const Range* FindRange(std::span<const Range> ranges, const Address& address);

// What no sandbox may reach, whatever its own policy says: all but public addresses, and the host.
struct ClosedRanges {
  bool Contains(const Address& address) const;

  std::vector<Range> opened;  // By the operator.
  std::vector<Address> own;
};

// In lower case and without a final dot. Nothing if it is not a name: an address is not.
std::optional<std::string> ParseName(std::string_view text);
// A name, or "*." and a name.
std::optional<std::string> ParsePattern(std::string_view text);
// "*.a.b" matches at any depth, but not "a.b". A bare "*" matches all.
bool Matches(std::string_view pattern, std::string_view name);
const std::string* FindPattern(std::span<const std::string> patterns, std::string_view name);

struct HostAndPort {
  // "name:80", "1.2.3.4:80" or "[::1]:80". Without a default the port is required.
  static std::optional<HostAndPort> Parse(std::string_view text, uint16_t default_port = 0);
  std::string ToString() const;
  bool operator==(const HostAndPort&) const = default;

  std::string host;  // A name or an address.
  uint16_t port = 0;
};

}  // namespace berth::policy
