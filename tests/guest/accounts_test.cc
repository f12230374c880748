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

TEST(Accounts, ResolveNamesNumbersAndGroupsAsDockerDoes) {
  const Accounts accounts("a:x:1000:7::/home/a:\n", "g:x:1001:a\n");
  const auto ids = [&](std::string_view spec) {
    const auto user = accounts.Resolve(spec);
    return user ? fmt::format("{} {} {} {}", user->uid, user->gid, user->groups.size(), user->home)
                : "none";
  };
  EXPECT_EQ(ids("a"), "1000 7 2 /home/a");
  EXPECT_EQ(ids("1000"), ids("a"));
  EXPECT_EQ(ids("a:g"), "1000 1001 1 /home/a");
  EXPECT_EQ(ids("61001:5"), "61001 5 1 /");
  EXPECT_EQ(ids("61001"), "61001 0 1 /");
  for (const char* unknown : {"b", "a:h", "-1", "4294967295", "a:4294967295"})
    EXPECT_EQ(ids(unknown), "none");
  EXPECT_EQ(accounts.FreeId(1000), 1002);
}

}  // namespace
}  // namespace berth::guest
