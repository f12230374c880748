// What the parts that serve one sandbox's traffic share.
#pragma once

#include "egress/injector.h"

namespace berth::egress {

// One for the server.
struct Services {
  Dialer& dialer;
  Injector& injector;
  tls::Authority& authority;
};

// Allows a burst, and after it one in each interval.
class Rate {
 public:
  Rate(int burst, Clock::duration interval) : slack_((burst - 1) * interval), interval_(interval) {}
  // How long until the next is allowed. It counts that one if so much waiting is acceptable.
  Clock::duration Take(Clock::duration patience = {});

 private:
  Clock::duration slack_;
  Clock::duration interval_;
  Clock::time_point clear_at_;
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
  Time active;                                   // When a byte last passed.
  std::map<policy::Address, std::string> names;  // What the guest has been told, for the log.
  Rate lookups{2000, 5ms};
  Rate certificates{200, 200ms};
  Rate refusals{1000, 1s};  // That are logged, so that a flood cannot push all else out.
  int64_t unlogged = 0;
  std::unique_ptr<Turns> large_bodies;
};

}  // namespace berth::egress
