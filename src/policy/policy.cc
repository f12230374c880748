#include "policy/policy.h"

namespace berth::policy {
namespace {

// As on E2B, names count only on the web's two ports.
const std::string* AllowingName(const Policy& policy, const Flow& flow) {
  const bool on_the_web = (flow.port == 443 && flow.protocol == Protocol::kTls) ||
                          (flow.port == 80 && flow.protocol == Protocol::kHttp);
  return on_the_web ? FindPattern(policy.allowed_names, flow.name) : nullptr;
}

}  // namespace

bool Policy::IsAllowList() const {
  return std::ranges::any_of(
      denied_ranges, [](const Range& range) { return range.base.is_v4() && range.bits == 0; });
}

bool Policy::MayResolve(std::string_view name) const {
  // E2B's guests ask this server, so allowing it is how E2B's users allow every lookup.
  static const Address kE2bResolver = asio::ip::make_address("8.8.8.8");
  return !IsAllowList() || FindRange(allowed_ranges, kE2bResolver) != nullptr ||
         (has_dns_servers && FindPattern(allowed_names, name) != nullptr);
}

const HostRule* Policy::RuleFor(std::string_view name) const {
  if (FindPattern(pass_through, name) != nullptr) return nullptr;
  const HostRule* best = nullptr;
  for (const HostRule& rule : rules) {
    if (rule.pattern == name) return &rule;
    if (Matches(rule.pattern, name) &&
        (best == nullptr || rule.pattern.size() > best->pattern.size())) {
      best = &rule;
    }
  }
  return best;
}

Verdict Policy::CheckAddress(const ClosedRanges& closed, const Address& address) const {
  if (closed.Contains(address)) return {Verdict::kDeny, "closed range"};
  if (const Range* range = FindRange(allowed_ranges, address))
    return {Verdict::kTunnel, "allowOut " + range->text};
  if (const Range* range = FindRange(denied_ranges, address))
    return {Verdict::kDeny, "denyOut " + range->text};
  // Denying all of IPv4 is how one says "everything".
  if (IsAllowList()) return {Verdict::kDeny, "denyOut 0.0.0.0/0"};
  return {Verdict::kTunnel, "default"};
}

Verdict Policy::CheckResolved(const ClosedRanges& closed, const Flow& flow,
                              const Address& address) const {
  const std::string* pattern = AllowingName(*this, flow);
  if (pattern == nullptr || closed.Contains(address)) return CheckAddress(closed, address);
  return {Verdict::kTunnel, "allowOut " + *pattern};
}

Verdict Policy::Decide(const ClosedRanges& closed, const Flow& flow) const {
  const bool has_rule = flow.protocol == Protocol::kTls && RuleFor(flow.name) != nullptr;
  if (const std::string* pattern = AllowingName(*this, flow)) {
    // An allowed address may serve other sites too, so the Host of each request is checked.
    const bool unopened = FindPattern(pass_through, flow.name) != nullptr;
    return {unopened ? Verdict::kTunnel : Verdict::kInspect, "allowOut " + *pattern,
            /*by_name=*/true};
  }
  if (flow.address == kUnresolved && !flow.name.empty() && !IsAllowList()) {
    return {has_rule ? Verdict::kInspect : Verdict::kTunnel, "default", /*by_name=*/true};
  }
  Verdict verdict = CheckAddress(closed, flow.address);
  if (verdict.action == Verdict::kDeny && FindPattern(allowed_names, flow.name) != nullptr) {
    verdict.rule += "; a name is allowed only for HTTP on port 80 and TLS on 443";
  }
  if (verdict.action == Verdict::kDeny || !has_rule) return verdict;
  return {Verdict::kInspect, std::move(verdict.rule), /*by_name=*/!IsAllowList()};
}

}  // namespace berth::policy
