// The control API's front door: checks the key, reads the body, and calls the route's handler.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "http/server.h"
#include "records/records.h"

namespace berth::api {

inline constexpr size_t kMaxBodyBytes = 1 << 20;

struct Call {
  http::Exchange& exchange;
  std::string id;  // The segment that the route's `{id}` matched, and likewise the next.
  std::string item;
  std::string tenant;  // Whose key it came with.
  std::string raw_body;
  json::object body;
};

class Router {
 public:
  using Handler = std::function<Task<Result<http::Response>>(Call&)>;

  explicit Router(records::Records& records) : records_(records) {}

  // A route reads like "GET /sandboxes/{id}". The first that matches wins.
  void Add(std::string_view route, Handler handler);
  // The same for a handler that never waits.
  void Add(std::string_view route, std::function<Result<http::Response>(Call&)> handler);
  // The same for one that reads the body itself.
  enum class Proof { kApiKey, kOwnSignature };
  void AddUpload(std::string_view route, Proof proof, Handler handler);
  // Answers 501. Here the method may be "*", and so may the last segment, for any further ones.
  void AddUnbuilt(std::string_view route, std::string_view feature);

  Task<Result<>> Serve(http::Exchange& exchange);

 private:
  struct Route {
    std::string method;
    std::vector<std::string> segments;
    Handler handler;
    std::string unbuilt_feature;
    bool reads_body = false;
    Proof proof = Proof::kApiKey;
  };

  // Gives the tenant.
  Result<std::string> Authenticate(const http::Headers& headers);
  Task<Result<http::Response>> Dispatch(http::Exchange& exchange);

  records::Records& records_;
  std::vector<Route> routes_;
};

// The error for something that E2B has and Berth has not.
Failure Unbuilt(std::string_view feature);

}  // namespace berth::api
