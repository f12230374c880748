#include "crypto/keyring.h"

#include <rapidcheck.h>

#include "support/testing.h"

namespace berth {
namespace {

const std::string kOld(64, 'a');
const std::string kNew(64, 'B');

TEST(Keyring, OpensOnlyWhatItSealedForThatPlace) {
  const Keyring keys = Must(Keyring::Parse(kOld));
  EXPECT_TRUE(rc::check([&](const std::string& secret) {
    std::string sealed = keys.Seal(secret, "here");
    RC_ASSERT(Must(keys.Open(sealed, "here")) == secret);
    RC_ASSERT(sealed != keys.Seal(secret, "here"));
    RC_ASSERT(!keys.Open(sealed, "there"));
    char& letter = sealed[*rc::gen::inRange<size_t>(0, sealed.size() - 4)];
    letter = letter == 'A' ? 'B' : 'A';
    RC_ASSERT(!keys.Open(sealed, "here"));
  }));
}

TEST(Keyring, RenewingMovesToTheFirstKey) {
  std::string sealed = Must(Keyring::Parse(kOld)).Seal("x", "here");
  const Keyring only_new = Must(Keyring::Parse(kNew));
  EXPECT_THAT(only_new.Open(sealed, "here"), FailsWith(Code::kInternal, "not in the key file"));
  const Keyring both = Must(Keyring::Parse("# keys\n" + kNew + " # new\n" + kOld));
  EXPECT_TRUE(Must(both.Renew(sealed, "here")));
  EXPECT_FALSE(Must(both.Renew(sealed, "here")));
  EXPECT_EQ(Must(only_new.Open(sealed, "here")), "x");
}

}  // namespace
}  // namespace berth
