// The server that the E2B_* variables name.
#pragma once

#include "http/client.h"

namespace berth::cli {

struct ApiClient {
  static Result<ApiClient> FromEnvironment();
  // The reply's JSON, or else its message as an error.
  Task<Result<json::object>> Call(std::string method, std::string path,
                                  json::object body = {}) const;
  static Result<json::object> Parse(const http::Response& reply);

  std::shared_ptr<http::Client> client;
  http::Headers headers;  // With the key.
};

// Runs a command's task to its end.
Result<int> RunToEnd(Task<Result<int>> task);

}  // namespace berth::cli
