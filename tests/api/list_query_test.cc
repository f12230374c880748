#include "api/e2b/list_query.h"

#include <rapidcheck.h>

#include "support/testing.h"

namespace berth::api::e2b {
namespace {

using records::SandboxRecord;

Result<ListQuery> Parse(std::string_view query) {
  return ListQuery::Parse(Must(http::Target::Parse(fmt::format("/?{}", query))));
}

TEST(ListQuery, DecodesMetadataThreeTimes) {
  EXPECT_EQ(Must(Parse("metadata=a%252520b%3Dc%252526d%252525")).metadata,
            (StringMap{{"a b", "c&d%"}}));
}

TEST(ListQuery, EveryMetadataPairMustMatch) {
  const SandboxRecord both{.id = "both", .metadata = {{"a", "1"}, {"b", "2"}, {"c", "3"}}};
  const SandboxRecord one{.id = "one", .metadata = {{"a", "1"}, {"c", "2"}}};
  EXPECT_THAT(Must(Parse("metadata=a%3D1%26c%3D3")).Window().Select({&both, &one}),
              testing::ElementsAre(&both));
}

TEST(ListQuery, ErrorsNameTheParameter) {
  for (const char* query : {"limit=0", "limit=101", "limit=x", "state=dead", "order=up",
                            "nextToken=x", "startedAfter=today", "metadata=x"}) {
    EXPECT_THAT(Parse(query), FailsWith(Code::kInvalidArgument, Cut(query, '=').first));
  }
}

TEST(ListQuery, PagingGivesEachSandboxOnceAndInOrder) {
  EXPECT_TRUE(rc::check([](const std::vector<uint8_t>& times, bool ascending) {
    std::vector<SandboxRecord> records;
    records.reserve(times.size());
    std::vector<const SandboxRecord*> all;
    for (const uint8_t time : times) {
      records.push_back({.id = std::to_string(records.size()), .started_at = Time(time % 8 * 1ms)});
      all.push_back(&records.back());
    }
    const std::string query =
        fmt::format("order={}&limit={}", ascending ? "asc" : "desc", *rc::gen::inRange(1, 9));
    std::vector<const SandboxRecord*> seen;
    std::string token;
    do {
      const ListQuery page = Must(Parse(query + "&nextToken=" + token));
      const size_t before = seen.size();
      const auto see = [&](const SandboxRecord* record) { return seen.emplace_back(record)->id; };
      token = page.paging
                  .Reply(page.Window().Select(all), fleet::PositionOf,
                         [&](auto* row) { return json::string(see(row)); })
                  .headers.Get("X-Next-Token");
      RC_ASSERT(all.empty() || seen.size() > before);
    } while (!token.empty());
    if (!ascending) std::ranges::reverse(seen);
    RC_ASSERT(std::ranges::is_permutation(seen, all));
    RC_ASSERT(std::ranges::is_sorted(seen, {}, &SandboxRecord::started_at));
  }));
}

}  // namespace
}  // namespace berth::api::e2b
