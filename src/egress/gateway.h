// One running sandbox's only way out. Its namespace hands it every connection and lookup.
#pragma once

#include "egress/context.h"

namespace berth::egress {

class Gateway {
 public:
  // Takes a listener whose connections keep their destinations, and a socket on UDP port 53.
  Gateway(const Executor& executor, Context context, UniqueFd tcp, UniqueFd udp);
  // Cuts every connection.
  ~Gateway() = default;

  // Cuts the connections that it denies, or would have to look into.
  void SetPolicy(std::shared_ptr<const policy::Policy> policy);
  Time active() const;
  bool in_use() const;

 private:
  struct State;

  static Task<> Listen(std::shared_ptr<State> state, UniqueFd listener);
  static Task<> Serve(std::shared_ptr<State> state, http::Stream guest, std::shared_ptr<void> turn);

  std::shared_ptr<State> state_;
  TaskSet tasks_;
};

}  // namespace berth::egress
