#include "ingress/envd.h"
#include "ingress/miss_limit.h"
#include "ingress/signature.h"
#include "support/testing.h"

namespace berth::ingress {
namespace {

constexpr std::string_view kToken = "0tQG31xiMp0IOQfaz9dcwi72L1CPo8e0";
constexpr std::string_view kSignature =
    "signature=v1_gUtH%2Fs9YCJWgCizjfUxuWfhFE4QSydOWEIIvfLwDr6E";

SignedUrl Signed(std::string_view method, std::string_view query) {
  const auto target = Must(http::Target::Parse(fmt::format("/files?{}&{}", query, kSignature)));
  return Must(SignedUrl::Parse(method, target)).value();
}

TEST(SignedUrl, MatchesE2bsVector) {
  EXPECT_TRUE(Signed("GET", "path=hello.txt&username=user").SignedWith(kToken));
}

TEST(SignedUrl, CoversTheTokenOperationPathUserAndExpiry) {
  EXPECT_FALSE(Signed("GET", "path=hello.txt&username=user").SignedWith("other"));
  EXPECT_FALSE(Signed("POST", "path=hello.txt&username=user").SignedWith(kToken));
  for (const char* query : {"path=other.txt&username=user", "path=hello.txt&username=root",
                            "path=hello.txt&path=other.txt&username=user",
                            "path=hello.txt&username=user&signature_expiration=9999999999"}) {
    EXPECT_FALSE(Signed("GET", query).SignedWith(kToken)) << query;
  }
}

TEST(SignedUrl, ExpiresAfterItsSecond) {
  const SignedUrl url = Signed("GET", "signature_expiration=100");
  EXPECT_FALSE(url.Expired(Time(100'999ms)));
  EXPECT_TRUE(url.Expired(Time(101s)));
}

TEST(Envd, TheHostsOwnPathsAreOutOfReach) {
  EXPECT_TRUE(IsEnvdPath("/process.Process/Start"));
  for (const char* path : {"/berth/init", "/init", "/process.Process/../berth/init", "//files"}) {
    EXPECT_FALSE(IsEnvdPath(path)) << path;
  }
}

TEST(Envd, NoCredentialReachesTheGuest) {
  const http::RequestHead request{"POST",
                                  "/files?path=a+b&signature=secret&signature_expiration=1",
                                  {{"x-access-token", "secret"},
                                   {"X-API-Key", "secret"},
                                   {"Authorization", "Bearer secret"},
                                   {"Cookie", "secret"},
                                   {"X-Metadata-Kind", "note"}}};
  const http::RequestHead sent = ForGuest(request, Must(http::Target::Parse(request.target)));
  EXPECT_EQ(sent.target, "/files?path=a%20b");
  EXPECT_THAT(std::vector(sent.headers.begin(), sent.headers.end()),
              testing::ElementsAre(testing::Pair("X-Metadata-Kind", "note"),
                                   testing::Pair("Host", "localhost")));
}

TEST(Envd, AGuestCannotSteerTheClient) {
  http::ResponseHead head{302, {{"content-type", "a"}}};
  for (const char* name : {"Location", "Set-Cookie", "Should-Retry", "Content-Security-Policy"}) {
    head.headers.Add(name, "b");
  }
  std::optional<uint64_t> length;
  Must(EnvdFilter().OnReplyHead(head, length));
  EXPECT_THAT(std::vector(head.headers.begin(), head.headers.end()),
              testing::ElementsAre(testing::Pair("content-type", "a")));
}

TEST(MissLimit, AllowsABurstAndThenASteadyRateForEachClient) {
  MissLimit limit;
  const Clock::time_point start = Clock::now();
  int allowed = 0;
  for (; limit.Allows("a", start) && allowed < 1000; ++allowed) limit.Missed("a", start);
  EXPECT_EQ(allowed, MissLimit::kBurst);
  EXPECT_TRUE(limit.Allows("b", start));
  EXPECT_TRUE(limit.Allows("a", start + MissLimit::kInterval));
}

}  // namespace
}  // namespace berth::ingress
