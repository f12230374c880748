// What the host and berth-guest agree on, beyond E2B's envd protocol.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/json.h"
#include "base/text.h"

namespace berth::wire {

inline constexpr uint16_t kGuestPort = 49983;
inline constexpr std::string_view kEnvdVersion = "0.6.13";

inline constexpr std::string_view kHostname = "sandbox";

// Every slot's private link has these addresses, so that any snapshot fits any slot.
inline constexpr const char* kHostAddress = "10.200.0.1";
inline constexpr const char* kGuestAddress = "10.200.0.2";
inline constexpr int kLinkPrefixLength = 30;
inline constexpr const char* kHostMac = "02:be:00:00:00:01";
inline constexpr const char* kGuestMac = "02:be:00:00:00:02";

// Only the host calls these. Each is a POST that answers 204.
inline constexpr std::string_view kInitPath = "/berth/init";
// The host has seen the sandbox's memory run short.
inline constexpr std::string_view kMemoryPath = "/berth/memory";

// Turns a clone of a template into one particular sandbox.
struct Init {
  static Result<Init> Parse(std::string_view text);
  std::string Serialize() const;

  StringMap envs;
  std::string user;     // The default user.
  std::string workdir;  // Empty means the user's home.
  int64_t unix_time_ns = 0;
  std::string entropy;  // Printable, for the guest kernel's generator.
};

}  // namespace berth::wire
