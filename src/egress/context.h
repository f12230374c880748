// What the parts that serve one sandbox's traffic share.
#pragma once

#include "base/rate.h"
#include "egress/injector.h"

namespace berth::egress {

// One for the server.
struct Services {
  Dialer& dialer;
  Injector& injector;
  tls::Authority& authority;
};

// A line of the egress log.
struct Entry {
  json::object ToJson() const;
  // Takes a failure to dial or to apply a rule.
  void Failed(const Error& failure);

  std::string_view kind;  // "dns", "tcp" or "http".
  std::string name;
  std::string address;
  uint16_t port = 0;
  std::string_view verdict = "allowed";
  std::string rule;
  uint64_t bytes_sent = 0;
  uint64_t bytes_received = 0;
  json::object more;
};

// One for each running sandbox.
struct Context {
  void Log(const Entry& entry);
  void Count(Entry& entry, size_t bytes, bool from_guest);

  Services& services;
  std::shared_ptr<const policy::Policy> policy;
  std::function<void(std::string_view kind, json::object detail)> log;
  std::string tenant;                            // Whose secrets its rules may name.
  Time active;                                   // When a byte last passed.
  std::map<policy::Address, std::string> names;  // What the guest has been told, for the log.
  Rate lookups{2000, 5ms};
  Rate certificates{200, 200ms};
  Rate refusals{1000, 1s};  // That are logged, so that a flood cannot push all else out.
  int64_t unlogged = 0;
  std::unique_ptr<Turns> large_bodies;
};

}  // namespace berth::egress
