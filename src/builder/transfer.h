// Moving large bodies, in fixed memory.
#pragma once

#include "http/connection.h"

namespace berth::builder {

// What is left of the server's limit on an image's size.
class Allowance {
 public:
  explicit Allowance(int64_t bytes) : whole_(bytes), left_(bytes) {}

  // Each takes the rest of the body that `from` is reading.
  Task<Result<>> Forward(http::Connection& from, http::Connection& to);
  // It stops short of filling the host's disk.
  Task<Result<>> Store(http::Connection& from, int file);

 private:
  Task<Result<std::string_view>> Read(http::Connection& from);

  int64_t whole_;
  int64_t left_;
};

}  // namespace berth::builder
