#include "egress/dns.h"

#include <rapidcheck.h>

#include "egress/resolver.h"
#include "support/testing.h"

namespace berth::egress::dns {
namespace {

TEST(Dns, AReplyReadsBackAsItsAddresses) {
  const Question question = Question::For("a.test", kTypeA);
  const std::vector addresses = {asio::ip::make_address("1.2.3.4"),
                                 asio::ip::make_address("200.0.0.255")};
  const std::string reply = question.Reply(Status::kNoError, addresses, 7s);
  EXPECT_TRUE(question.IsAnsweredBy(reply));
  EXPECT_FALSE(Question::For("b.test", kTypeA).IsAnsweredBy(reply));
  EXPECT_EQ(Must(Addresses::Parse(reply)).list, addresses);
  EXPECT_EQ(Must(Addresses::Parse(reply)).ttl, 7s);
}

TEST(Dns, ADamagedQueryIsRefusedOrHasTheNameThatItSpells) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<uint8_t, char>>& changes, uint8_t cut) {
    std::string query = Question::For("some.api.test", kTypeA).Query();
    for (const auto& [at, byte] : std::span(changes).first(changes.size() % 3))
      query[at % query.size()] = byte;
    if (cut < query.size()) query.resize(cut);
    if (const auto question = Question::Parse(query)) {
      RC_ASSERT(
          EqualsIgnoreCase(Question::For(question->name, question->type).text, question->text));
    }
    std::ignore = Addresses::Parse(query);
  }));
}

TEST(Dns, ADotInsideALabelCannotPassForAnAllowedName) {
  std::string query = Question::For("secret_api.test", kTypeA).Query();
  EXPECT_TRUE(Question::Parse(query));
  query[query.find("secret_") + 6] = '.';
  EXPECT_FALSE(Question::Parse(query));
}

TEST(Resolver, ReadsResolvConfAsEditorsLeaveIt) {
  const auto servers =
      Resolver::ServersIn("# x\r\nnameserver\t1.2.3.4 # y\r\nsearch a\nnameserver ::1");
  ASSERT_EQ(servers.size(), 2);
  EXPECT_EQ(servers[0], http::Endpoint(asio::ip::make_address("1.2.3.4"), 53));
}

}  // namespace
}  // namespace berth::egress::dns
