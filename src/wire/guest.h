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

inline constexpr int64_t kFirstUserId = 1000;

// Every slot's private link has these addresses, so that any snapshot fits any slot.
inline constexpr const char* kHostAddress = "10.200.0.1";
inline constexpr const char* kGuestAddress = "10.200.0.2";
inline constexpr int kLinkPrefixLength = 30;
inline constexpr const char* kHostMac = "02:be:00:00:00:01";
inline constexpr const char* kGuestMac = "02:be:00:00:00:02";

// Only the host calls these. Each is a POST.
inline constexpr std::string_view kInitPath = "/berth/init";
// The host has seen the sandbox's memory run short.
inline constexpr std::string_view kMemoryPath = "/berth/memory";
// Takes a Setup, after each boot.
inline constexpr std::string_view kSetupPath = "/berth/setup";
// With "?port=N": becomes a tunnel to that port of the guest's loopback, after a 101.
inline constexpr std::string_view kDialPath = "/berth/dial";
// Answers with a Report.
inline constexpr std::string_view kReportPath = "/berth/report";
// Writes what is cached to the guest's disk.
inline constexpr std::string_view kSyncPath = "/berth/sync";
// The sandbox has gone quiet, and should give back what memory it can.
inline constexpr std::string_view kTrimPath = "/berth/trim";
// These three serve builds. The first takes {"name", "admin", "firstId"}, adds the user unless it
// exists, and answers {"added"}.
inline constexpr std::string_view kAddUserPath = "/berth/add-user";
// Unpacks part of a tar file as Docker's COPY does, and deletes the file. It takes {"archive",
// "source", "destination", "owner", "mode", "maxBytes"}.
inline constexpr std::string_view kCopyPath = "/berth/copy";
// Answers with the whole root file system, as a tar file; or with 409 if a container engine has
// files, which only a disk can hold.
inline constexpr std::string_view kExportPath = "/berth/export";

// Turns a clone into one particular sandbox. The guest drops its other connections, which led to
// the host of its origin.
struct Init {
  static Result<Init> Parse(std::string_view text);
  std::string Serialize() const;

  StringMap envs;
  std::string user;     // The default user.
  std::string workdir;  // Empty means the user's home.
  int64_t unix_time_ns = 0;
  std::string entropy;    // Printable, for the guest kernel's generator.
  bool restored = false;  // Its programs may have connections that now lead nowhere.
};

// What a guest must trust to use the network.
struct Setup {
  std::string certificate;
  std::string file_name;  // As OpenSSL looks for it in a folder.
};

struct Report {
  static Result<Report> Parse(std::string_view text);
  std::string Serialize() const;

  int64_t memory_used = 0;  // In bytes, as are the next.
  int64_t memory_cached = 0;
  int64_t disk_used = 0;
  // The commands that have ended since the last report with nobody listening: each pid, in decimal,
  // with its last event.
  StringMap unheard_ends;
};

}  // namespace berth::wire
