// One connection from a guest: finds out what it is, decides, and carries that out.
#pragma once

#include "egress/context.h"

namespace berth::egress {

class Passage {
 public:
  Passage(Context& context, http::Stream guest, const http::Endpoint& to);
  Passage(const Passage&) = delete;
  // Unless it has ended cleanly, the guest sees a reset.
  ~Passage();

  Task<> Run();
  // Whether the present policy lets it go on as it is.
  bool StillStands();

 private:
  policy::Verdict Decide(const policy::Policy& policy, const policy::Flow& flow);
  Task<> Identify();
  Task<Result<>> Dial(bool by_name);
  Task<> DialAndListen(Clock::duration delay);
  Task<> Tunnel(http::Stream& server);
  Task<> Refuse();

  Context& context_;
  std::shared_ptr<const policy::Policy> policy_;
  http::Stream guest_;
  policy::Flow flow_;
  std::optional<policy::Verdict> verdict_;
  std::optional<Link> link_;
  Entry entry_;
  bool ended_cleanly_ = false;
};

}  // namespace berth::egress
