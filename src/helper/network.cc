#include "helper/network.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netlink/route/addr.h>
#include <netlink/route/link.h>
#include <netlink/route/link/veth.h>
#include <netlink/route/neighbour.h>
#include <netlink/route/route.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <memory>

#include "slot/jail.h"
#include "wire/guest.h"

namespace berth::helper {
namespace {

constexpr const char* kGatewayInterface = slot::jail::kInterface;
constexpr const char* kGuestInterface = "eth0";

template <class T>
auto Owned(T* object, void (*release)(T*)) {
  return std::unique_ptr<T, void (*)(T*)>(object, release);
}

auto Address(const std::string& text, int family = AF_INET) {
  nl_addr* address = nullptr;
  nl_addr_parse(text.c_str(), family, &address);
  return Owned(address, nl_addr_put);
}

Result<> Checked(int returned, std::string_view step) {
  if (returned < 0) return Fail(Code::kInternal, "cannot {}: {}", step, nl_geterror(returned));
  return {};
}

struct Route {
  const char* destination;
  const char* interface;
  const char* gateway = nullptr;
  const char* source = nullptr;
  uint8_t type = RTN_UNICAST;
  uint32_t table = RT_TABLE_MAIN;
};

class Netlink {
 public:
  Result<> Connect() { return Checked(nl_connect(socket_.get(), NETLINK_ROUTE), "open netlink"); }

  Result<> AddVeth(const char* name, const char* peer) {
    return Checked(rtnl_link_veth_add(socket_.get(), name, peer, getpid()),
                   "make a veth pair, which the kernel must support");
  }

  Result<> BringUp(const char* interface, const char* mac) {
    const auto link = Owned(rtnl_link_alloc(), rtnl_link_put);
    const auto change = Owned(rtnl_link_alloc(), rtnl_link_put);
    rtnl_link_set_ifindex(link.get(), if_nametoindex(interface));
    rtnl_link_set_flags(change.get(), IFF_UP);
    if (mac != nullptr) rtnl_link_set_addr(change.get(), Address(mac, AF_LLC).get());
    return Checked(rtnl_link_change(socket_.get(), link.get(), change.get(), 0), "raise a link");
  }

  Result<> AddAddress(const char* interface, const std::string& prefix) {
    const auto address = Owned(rtnl_addr_alloc(), rtnl_addr_put);
    rtnl_addr_set_ifindex(address.get(), if_nametoindex(interface));
    rtnl_addr_set_local(address.get(), Address(prefix).get());
    return Checked(rtnl_addr_add(socket_.get(), address.get(), 0), "add an address");
  }

  Result<> AddNeighbour(const char* interface, const char* address, const char* mac) {
    const auto neighbour = Owned(rtnl_neigh_alloc(), rtnl_neigh_put);
    rtnl_neigh_set_ifindex(neighbour.get(), if_nametoindex(interface));
    rtnl_neigh_set_dst(neighbour.get(), Address(address).get());
    rtnl_neigh_set_lladdr(neighbour.get(), Address(mac, AF_LLC).get());
    rtnl_neigh_set_state(neighbour.get(), NUD_PERMANENT);
    return Checked(rtnl_neigh_add(socket_.get(), neighbour.get(), NLM_F_CREATE), "add a neighbour");
  }

  Result<> AddRoute(const Route& wanted) {
    const auto route = Owned(rtnl_route_alloc(), rtnl_route_put);
    rtnl_route_set_dst(route.get(), Address(wanted.destination).get());
    rtnl_route_set_type(route.get(), wanted.type);
    rtnl_route_set_table(route.get(), wanted.table);
    if (wanted.type == RTN_LOCAL) rtnl_route_set_scope(route.get(), RT_SCOPE_HOST);
    if (wanted.source) rtnl_route_set_pref_src(route.get(), Address(wanted.source).get());
    rtnl_nexthop* hop = rtnl_route_nh_alloc();
    rtnl_route_nh_set_ifindex(hop, if_nametoindex(wanted.interface));
    if (wanted.gateway) rtnl_route_nh_set_gateway(hop, Address(wanted.gateway).get());
    rtnl_route_add_nexthop(route.get(), hop);
    return Checked(rtnl_route_add(socket_.get(), route.get(), 0), "add a route");
  }

 private:
  std::unique_ptr<nl_sock, void (*)(nl_sock*)> socket_ = Owned(nl_socket_alloc(), nl_socket_free);
};

// The gateway has no address of its own, because runsc takes every interface that has one. Instead
// every address but the guest's is local: the namespace itself refuses whatever the guest dials.
Result<> ConfigureGateway(Netlink& netlink) {
  TRY(netlink.BringUp("lo", nullptr));
  TRY(netlink.AddNeighbour(kGatewayInterface, wire::kGuestAddress, wire::kGuestMac));
  for (const char* local : {wire::kHostAddress, "0.0.0.0/0"}) {
    TRY(netlink.AddRoute(
        {.destination = local, .interface = "lo", .type = RTN_LOCAL, .table = RT_TABLE_LOCAL}));
  }
  return netlink.AddRoute({.destination = wire::kGuestAddress,
                           .interface = kGatewayInterface,
                           .source = wire::kHostAddress,
                           .table = RT_TABLE_LOCAL});
}

}  // namespace

Result<UniqueFd> EnterNewNetwork() {
  TRY(Check(unshare(CLONE_NEWNET), "the kernel refused a network namespace"));
  // Absent where IPv6 is off altogether.
  std::ignore = WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
  TRY(WriteFile("/proc/sys/net/ipv4/icmp_echo_ignore_all", "1"));  // No host should seem to be up.
  TRY(WriteFile("/proc/sys/net/ipv4/icmp_ratemask", "0"));         // Refuse every datagram.
  // This is inherited from the host, and would keep the gateway, with no address, from answering.
  for (const char* interfaces : {"all", "default"}) {
    TRY(WriteFile(fmt::format("/proc/sys/net/ipv4/conf/{}/arp_ignore", interfaces), "0"));
  }
  return Open("/proc/self/ns/net", O_RDONLY);
}

Result<UniqueFd> NewSocket() {
  return Own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket");
}

Result<> AddVethLink() {
  Netlink netlink;
  TRY(netlink.Connect());
  TRY(netlink.AddVeth(kGatewayInterface, kGuestInterface));
  TRY(netlink.BringUp(kGatewayInterface, wire::kHostMac));
  TRY(netlink.BringUp(kGuestInterface, wire::kGuestMac));
  TRY(netlink.AddAddress(kGuestInterface,
                         fmt::format("{}/{}", wire::kGuestAddress, wire::kLinkPrefixLength)));
  TRY(netlink.AddNeighbour(kGuestInterface, wire::kHostAddress, wire::kHostMac));
  TRY(netlink.AddRoute(
      {.destination = "0.0.0.0/0", .interface = kGuestInterface, .gateway = wire::kHostAddress}));
  return ConfigureGateway(netlink);
}

Result<> AddTapLink(uid_t owner) {
  const UniqueFd tap = TRY(Open("/dev/net/tun", O_RDWR));
  ifreq request{};
  std::string_view(kGatewayInterface).copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  TRY(Check(ioctl(tap.get(), TUNSETIFF, &request), "make a tap"));
  TRY(Check(ioctl(tap.get(), TUNSETOWNER, owner), "give a tap away"));
  TRY(Check(ioctl(tap.get(), TUNSETPERSIST, 1), "keep a tap"));
  Netlink netlink;
  TRY(netlink.Connect());
  TRY(netlink.BringUp(kGatewayInterface, wire::kHostMac));
  return ConfigureGateway(netlink);
}

}  // namespace berth::helper
