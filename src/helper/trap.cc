#include "helper/trap.h"

#include <netinet/in.h>
#include <nftables/libnftables.h>

#include "base/text.h"
#include "slot/jail.h"
#include "wire/guest.h"

namespace berth::helper {
namespace {

constexpr uint16_t kTrapPort = 1;
constexpr uint16_t kDnsPort = 53;

// Every address is local to the namespace, so a datagram needs no rule: it finds the socket on
// port 53, or is refused.
constexpr const char* kRules = R"(
  table ip berth {{
    chain trap {{
      type filter hook prerouting priority mangle;
      iifname != "{0}" accept
      ip saddr != {1} drop
      ip daddr {2} tcp dport != {3} accept
      meta l4proto tcp tproxy to 127.0.0.1:{4}
    }}
  }})";

Result<UniqueFd> Bind(int type, int option, in_addr_t address, uint16_t port) {
  UniqueFd fd = TRY(Own(socket(AF_INET, type | SOCK_CLOEXEC, 0), "create a socket"));
  const int on = 1;
  // An earlier server's sockets may take a moment to go.
  for (const auto& [level, name] :
       {std::pair{SOL_SOCKET, SO_REUSEADDR}, {SOL_SOCKET, SO_REUSEPORT}, {SOL_IP, option}}) {
    TRY(Check(setsockopt(fd.get(), level, name, &on, sizeof on), "set up a socket"));
  }
  const sockaddr_in local{AF_INET, htons(port), {htonl(address)}};
  TRY(Check(bind(fd.get(), reinterpret_cast<const sockaddr*>(&local), sizeof local),
            "bind a socket"));
  return fd;
}

}  // namespace

Result<> SetTrap() {
  // Never freed: closing its socket waits for the kernel, which the worker may do after its reply.
  static nft_ctx* const nft = nft_ctx_new(NFT_CTX_DEFAULT);
  nft_ctx_buffer_error(nft);
  const std::string rules = fmt::format(kRules, slot::jail::kInterface, wire::kGuestAddress,
                                        wire::kHostAddress, kDnsPort, kTrapPort);
  if (nft_run_cmd_from_buffer(nft, rules.c_str()) == 0) return {};
  return Fail(Code::kUnavailable,
              "the kernel needs nftables with tproxy (the module nft_tproxy): {}",
              Cut(nft_ctx_get_error_buffer(nft), '\n').first);
}

Result<UniqueFd> OpenTcpTrap() {
  UniqueFd fd = TRY(Bind(SOCK_STREAM, IP_TRANSPARENT, INADDR_LOOPBACK, kTrapPort));
  TRY(Check(listen(fd.get(), 1024), "listen"));
  return fd;
}

Result<UniqueFd> OpenDnsTrap() { return Bind(SOCK_DGRAM, IP_PKTINFO, INADDR_ANY, kDnsPort); }

}  // namespace berth::helper
