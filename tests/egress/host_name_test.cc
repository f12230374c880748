#include "egress/host_name.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "support/testing.h"

namespace berth::egress {
namespace {

// The first `early` bytes have been read already.
std::string NameRead(std::string_view sent, size_t early) {
  policy::Flow flow;
  RunAsync([&]() -> Task<> {
    std::array<int, 2> ends{};
    Must(Check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), "make a socket pair"));
    Must(WriteAll(UniqueFd(ends[0]).get(), sent.substr(early)));
    http::Stream guest{Socket(co_await asio::this_coro::executor, {AF_UNIX, 0}, ends[1])};
    guest.unread = sent.substr(0, early);
    Must(co_await ReadName(guest, flow));
  });
  return flow.name;
}

TEST(ReadName, DoesNotDependOnHowTheHeadIsCut) {
  for (const auto& [method, name] : {std::pair{"GET", "a.test"}, {"get", "a.test"}, {"~", ""}}) {
    const std::string head = fmt::format("{} / HTTP/1.1\r\nHost: a.test\r\n\r\n", method);
    EXPECT_EQ(NameRead(head, 0), name) << method;
    EXPECT_EQ(NameRead(head, 1), name) << method;
  }
}

}  // namespace
}  // namespace berth::egress
