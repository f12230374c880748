// The control API's front door: checks the key and its scope, reads the body, calls the route's
// handler, and audits the call.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/scopes.h"
#include "cluster/cluster.h"
#include "http/server.h"
#include "records/history.h"

namespace berth::api {

inline constexpr size_t kMaxBodyBytes = 1 << 20;

struct Call {
  // Fails unless the key has one of them.
  Result<> Require(Scopes any) const;

  http::Exchange& exchange;
  cluster::Cluster* cluster = nullptr;  // Null on a single machine.
  std::string id;  // The segment that the route's `{id}` matched, and likewise the next.
  std::string item;
  records::KeyRecord key;
  std::string tenant;  // The key's, unless the operator acts for another.
  std::string raw_body;
  json::object body;
  json::object audited;  // What the audit log should say besides the path. Never a secret.
};

class Router {
 public:
  using Handler = std::function<Task<Result<http::Response>>(Call&)>;

  struct Route {
    std::string text;
    std::string method;
    std::vector<std::string> segments;
    Scopes scopes = 0;  // A key needs one of them. With none, the handler checks a signature.
    Handler handler;
    bool reads_body = false;
  };

  // Adds routes that need one of its scopes. A GET also takes kRead, unless it is for admins.
  class Area {
   public:
    Area(Router& router, Scopes scopes) : router_(router), scopes_(scopes) {}

    // A route reads like "GET /sandboxes/{id}". The first that matches wins.
    void Add(std::string_view route, Handler handler) const;
    // The same for a handler that never waits.
    void Add(std::string_view route, std::function<Result<http::Response>(Call&)> handler) const;
    // The same for one that reads the body itself.
    void AddUpload(std::string_view route, Handler handler) const;
    // Answers 501. Here the method may be "*", and so may the last segment, for any further ones.
    void AddUnbuilt(std::string_view route, std::string_view feature) const;

   private:
    Router& router_;
    Scopes scopes_;
  };

  // Hears of each call, with its route's text.
  using Tally = std::function<void(std::string_view route, int status, Clock::duration time)>;

  Router(records::Records& records, records::History& history, Tally tally)
      : records_(records), history_(history), tally_(std::move(tally)) {}

  Area For(Scopes scopes) { return {*this, scopes}; }
  const std::vector<Route>& routes() const { return routes_; }

  Task<Result<>> Serve(http::Exchange& exchange, cluster::Cluster* cluster);

  // Sets the call's key and tenant. A handler that reads a long body does it again afterwards.
  Result<> Authenticate(Call& call);

 private:
  // Null if there is none. Otherwise the call has what its placeholders stand for.
  const Route* Find(Call& call) const;
  Error NoRoute(Call& call);
  Task<Result<http::Response>> Perform(const Route& route, Call& call);
  Result<std::shared_ptr<void>> ReserveBody(const Call& call, size_t bytes);
  void Audit(const Call& call, int status);

  records::Records& records_;
  records::History& history_;
  Tally tally_;
  std::vector<Route> routes_;
  std::map<std::string, size_t> body_bytes_;  // Of each tenant's calls in progress.
};

// The error for something that E2B has and Berth has not.
Failure Unbuilt(std::string_view feature);

}  // namespace berth::api
