#include "guest/accounts.h"

#include "support/testing.h"

namespace berth::guest {
namespace {

using ::testing::ElementsAre;

TEST(Accounts, SkipMalformedLinesAndKnowTheDaemonsUser) {
  const Accounts accounts("broken\na:x:61001:7::nowhere:\nb:x:no:1::/:\n", "g:x:8:z,a\nh:x::a\n");
  EXPECT_EQ(accounts.Find("a")->home, "/");
  EXPECT_THAT(accounts.Find("a")->groups, ElementsAre(7, 8));
  EXPECT_EQ(accounts.Find("b"), nullptr);
  EXPECT_EQ(accounts.GroupName(7), "7");
  EXPECT_EQ(accounts.Find(accounts.UserName(geteuid()))->uid, geteuid());
}

}  // namespace
}  // namespace berth::guest
