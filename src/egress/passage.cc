#include "egress/passage.h"

#include "base/defer.h"
#include "base/readable.h"
#include "egress/host_name.h"
#include "egress/inspector.h"
#include "http/tunnel.h"

namespace berth::egress {
namespace {

using policy::Flow;
using policy::Protocol;
using policy::Verdict;

// How long a client that will be denied unless it names an allowed host may take to do so.
constexpr auto kFirstByteTime = 30s;
// The same where no name could help, and only the refusal is the better for one.
constexpr auto kCourtesyTime = 300ms;
// On the web's ports clients speak first, so nothing is dialled before they have had time to.
constexpr auto kHeadStart = 2s;

bool IsWebPort(uint16_t port) { return port == 80 || port == 443; }

}  // namespace

Passage::Passage(Context& context, http::Stream guest, const http::Endpoint& to)
    : context_(context),
      policy_(context.policy),
      guest_(std::move(guest)),
      flow_{to.address(), to.port()},
      entry_{.kind = "tcp", .address = to.address().to_string(), .port = to.port()} {
  guest_.Tune();
  if (const auto told = context.names.find(to.address()); told != context.names.end())
    entry_.name = told->second;
}

Passage::~Passage() {
  if (!ended_cleanly_) guest_.Reset();
}

Verdict Passage::Decide(const policy::Policy& policy, const Flow& flow) {
  Dialer& dialer = context_.services.dialer;
  Verdict verdict = policy.Decide(dialer.closed(), flow);
  // A company's proxy has rules about names, and takes plain HTTP a request at a time.
  if (dialer.has_http_proxy() && !policy.socks && verdict.action != Verdict::kDeny &&
      !flow.name.empty() && (verdict.by_name || !policy.IsAllowList())) {
    verdict.by_name = true;
    if (flow.protocol == Protocol::kHttp) verdict.action = Verdict::kInspect;
  }
  return verdict;
}

bool Passage::StillStands() {
  const auto& now = *context_.policy;
  if (!verdict_) return true;  // It will be decided by the new one.
  // A tunnel that nobody looked into is presumably TLS to the name that the guest looked up.
  const bool gained_rule = verdict_->action == Verdict::kTunnel && flow_.name.empty() &&
                           flow_.port == 443 && now.RuleFor(entry_.name) != nullptr &&
                           policy_->RuleFor(entry_.name) == nullptr;
  const Verdict verdict = Decide(now, flow_);
  const auto dialled = policy::ParseAddress(entry_.address);
  const bool same = verdict.action == verdict_->action && verdict.by_name == verdict_->by_name;
  // One that was looked into has passed the stricter checks.
  const bool loosened = verdict_->action != Verdict::kDeny && verdict.action == Verdict::kTunnel &&
                        !now.IsAllowList();
  return now.socks == policy_->socks && !gained_rule && (same || loosened) &&
         (!dialled || *dialled == policy::kUnresolved ||
          now.CheckResolved(context_.services.dialer.closed(), flow_, *dialled).action !=
              Verdict::kDeny);
}

Task<> Passage::Run() {
  co_await Identify();
  if (policy_ != context_.policy) link_.reset();
  policy_ = context_.policy;
  const Verdict verdict = verdict_.emplace(Decide(*policy_, flow_));
  if (!flow_.name.empty()) entry_.name = flow_.name;
  if (verdict.by_name || verdict.action != Verdict::kTunnel) link_.reset();
  const bool can_explain = flow_.protocol == Protocol::kHttp || !flow_.name.empty();
  if (verdict.action == Verdict::kInspect || (verdict.action == Verdict::kDeny && can_explain)) {
    co_return co_await Inspect(context_, std::move(guest_), flow_, verdict, entry_.address);
  }

  entry_.rule = verdict.rule;
  const Defer log([this] { context_.Log(entry_); });
  if (verdict.action == Verdict::kDeny) {
    entry_.verdict = "denied";
    co_return co_await Refuse();
  }
  const Result<> dialled = link_ ? Ok() : co_await Dial(verdict.by_name);
  if (dialled) co_return co_await Tunnel(link_->stream);
  entry_.Failed(dialled.error());
  if (entry_.verdict == "denied") co_await Refuse();
}

// Reads as much of what the guest sends as the verdict may depend on.
Task<> Passage::Identify() {
  const bool web = IsWebPort(flow_.port);
  if (Decide(*policy_, flow_).action == Verdict::kDeny) {
    const bool name_may_help = (web && !policy_->allowed_names.empty()) ||
                               (flow_.address == policy::kUnresolved && !policy_->IsAllowList());
    std::ignore =
        co_await WithTimeout(name_may_help ? Clock::duration(kFirstByteTime) : kCourtesyTime,
                             "the hello", ReadName(guest_, flow_));
    co_return;
  }
  if (policy_->rules.empty() && policy_->allowed_names.empty() &&
      !context_.services.dialer.has_http_proxy())
    co_return;
  // The server may be the one to speak first.
  std::optional<bool> spoke;
  co_await Race(StoreIn(spoke, WaitUntilReadable(guest_.socket)),
                DialAndListen(web ? Clock::duration(kHeadStart) : 0s));
  if (!spoke || !*spoke || !co_await guest_.ReadAhead()) co_return;
  if (web || tls::StartsLikeTls(guest_.unread))
    std::ignore = co_await WithTimeout(kHeadStart, "the hello", ReadName(guest_, flow_));
}

// Returns if the server speaks, or soon if it cannot be reached: the guest may yet name another.
Task<> Passage::DialAndListen(Clock::duration delay) {
  co_await Sleep(delay);
  std::ignore = co_await Dial(/*by_name=*/false);
  if (!link_) co_return co_await Sleep(kCourtesyTime);
  if (link_->stream.unread.empty()) co_await WaitUntilReadable(link_->stream.socket);
}

Task<Result<>> Passage::Dial(bool by_name) {
  const auto policy = policy_;
  link_ =
      CO_TRY(co_await context_.services.dialer.Dial(*policy, flow_, by_name, Dialer::Use::kBytes));
  entry_.address = link_->address;
  co_return Ok();
}

Task<> Passage::Tunnel(http::Stream& server) {
  const auto count = [this](size_t bytes, bool from_guest) {
    context_.Count(entry_, bytes, from_guest);
  };
  co_await http::Tunnel(guest_, server, {.count = count});
  co_await Yield();  // Throws if it was cut instead.
  ended_cleanly_ = true;
}

// Only TLS has a way to say so. Any other client sees a reset.
Task<> Passage::Refuse() {
  if (flow_.protocol != Protocol::kTls) co_return;
  co_await tls::Refuse(guest_);
  ended_cleanly_ = true;
}

}  // namespace berth::egress
