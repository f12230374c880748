#include "guest/network.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/syscall.h>

#include <ranges>

#include "base/spawn.h"
#include "guest/files/tree.h"
#include "guest/process/procfs.h"
#include "http/client.h"
#include "http/tunnel.h"

namespace berth::guest {
namespace {

const fs::path kBundle = "/etc/ssl/certs/ca-certificates.crt";
// update-ca-certificates keeps what is here in the bundle.
const fs::path kAuthority = "/usr/local/share/ca-certificates/berth.crt";

bool LeadsOut(int socket) {
  http::Endpoint peer;
  socklen_t size = peer.capacity();
  int protocol = 0;
  socklen_t protocol_size = sizeof protocol;
  if (getsockopt(socket, SOL_SOCKET, SO_PROTOCOL, &protocol, &protocol_size) < 0 ||
      protocol != IPPROTO_TCP || getpeername(socket, peer.data(), &size) < 0) {
    return false;
  }
  const http::Endpoint local = http::LocalEndpoint(socket);
  return local.address() != peer.address() &&
         local.address().to_string().ends_with(wire::kGuestAddress);
}

}  // namespace

StringMap TrustVariables() {
  return {{"SSL_CERT_FILE", kBundle},
          {"REQUESTS_CA_BUNDLE", kBundle},
          {"AWS_CA_BUNDLE", kBundle},
          {"NODE_EXTRA_CA_CERTS", kAuthority}};
}

Result<> SetUpNetwork(const wire::Setup& setup) {
  TRY(EnsureText("/etc/resolv.conf", "nameserver",
                 fmt::format("nameserver {}\n", wire::kHostAddress)));
  for (const fs::path& file : {kAuthority, kBundle, kBundle.parent_path() / setup.file_name}) {
    TRY(EnsureText(file, setup.certificate, setup.certificate));
  }
  const StringMap variables = TrustVariables();
  const std::string line =
      fmt::format("Defaults env_keep += \"{}\"\n", fmt::join(std::views::keys(variables), " "));
  return EnsureText("/etc/sudoers.d/berth", line, line, 0440);
}

Task<Result<>> DialLoopback(http::Exchange& exchange) {
  const uint16_t port =
      ParseNumber<uint16_t>(exchange.target.Query("port").value_or("")).value_or(0);
  for (const char* address : {"127.0.0.1", "::1"}) {
    auto server = co_await http::Connect(Socket(exchange.connection.socket().get_executor()),
                                         http::Endpoint(asio::ip::make_address(address), port));
    if (!server) continue;
    server->Tune();
    CO_TRY(co_await exchange.Reply({101, {{"Upgrade", "tcp"}}}));
    co_await http::Tunnel(exchange.connection.Upgrade(), *server);
    co_return Ok();
  }
  co_return Fail(Code::kBadGateway, "nothing listens on port {}", port);
}

void CutOutboundConnections() {
  for (const pid_t pid : ListPids()) {
    const auto process = OpenProcess(pid);
    if (pid == getpid() || !process) continue;
    std::error_code gone;
    for (fs::directory_iterator entry(fmt::format("/proc/{}/fd", pid), gone), end; entry != end;
         entry.increment(gone)) {
      if (!fs::read_symlink(*entry, gone).native().starts_with("socket:")) continue;
      const int number = ParseNumber<int>(entry->path().filename().native()).value_or(-1);
      const UniqueFd socket(static_cast<int>(syscall(SYS_pidfd_getfd, process->get(), number, 0)));
      const sockaddr nowhere{.sa_family = AF_UNSPEC};  // Connecting to this resets the connection.
      if (socket && LeadsOut(socket.get()))
        std::ignore = connect(socket.get(), &nowhere, sizeof nowhere);
    }
  }
}

}  // namespace berth::guest
