// DNS messages. A guest's query is never passed on, only its name and type.
#pragma once

#include <chrono>

#include "policy/address.h"

namespace berth::egress::dns {

inline constexpr uint16_t kTypeA = 1;
inline constexpr uint16_t kTypeAaaa = 28;
inline constexpr uint16_t kTypeServiceBinding = 64;
inline constexpr uint16_t kTypeHttps = 65;

enum class Status : uint8_t { kNoError = 0, kMalformed = 1, kFailure = 2, kNoSuchName = 3 };

struct Question {
  // Nothing unless it is a standard query with one plain question of the internet class.
  static std::optional<Question> Parse(std::string_view message);
  static Question For(std::string name, uint16_t type);

  // A query with nothing else in it.
  std::string Query() const;
  std::string Reply(Status status, std::span<const policy::Address> addresses = {},
                    std::chrono::seconds ttl = {}) const;
  std::string TruncatedReply() const;
  bool IsAnsweredBy(std::string_view message) const;
  // The answer to another question of the same name and type, as the answer to this one.
  std::string Adopt(std::string answer) const;

  std::string id;    // Two bytes.
  std::string text;  // The question as it was spelt.
  std::string name;  // In lower case.
  uint16_t type = 0;
};

// For a query that Question::Parse refuses. Empty if it is not even that.
std::string MalformedReply(std::string_view message);
bool IsTruncated(std::string_view message);
// With the length that goes before it on TCP.
std::string Framed(std::string_view message);

struct Addresses {
  static Result<Addresses> Parse(std::string_view answer);

  Status status = Status::kNoError;
  std::vector<policy::Address> list;
  std::chrono::seconds ttl{};
};

}  // namespace berth::egress::dns
