#include "fleet/relief.h"

#include "support/testing.h"

namespace berth::fleet {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Each is known by its size.
std::vector<int64_t> Parked(int64_t used, int64_t wanted = 0) {
  const std::vector<Candidate> candidates = {
      {.bytes = 403, .active = Time(1s), .busy = true, .in_use = true},
      {.bytes = 402, .active = Time(9s), .busy = true},
      {.bytes = 102, .active = Time(5s)},
      {.bytes = 101, .active = Time(2s)}};
  std::vector<int64_t> sizes;
  for (const Candidate& chosen : ChooseToPark(candidates, {used, wanted, /*budget=*/1600})) {
    sizes.push_back(chosen.bytes);
  }
  return sizes;
}

TEST(Relief, NobodyGoesWithinTheBudget) { EXPECT_THAT(Parked(1600), IsEmpty()); }

TEST(Relief, TheLongestIdleGoFirstAndNoMoreThanNeeded) {
  EXPECT_THAT(Parked(1601), ElementsAre(101));
  EXPECT_THAT(Parked(1700), ElementsAre(101, 102));
}

TEST(Relief, OneThatWaitsToWakeDisplacesOnlyTheIdle) {
  EXPECT_THAT(Parked(1500, /*wanted=*/800), ElementsAre(101, 102));
}

TEST(Relief, APromiseAloneCutsNobodysStreams) {
  const std::vector<Candidate> busy(2, {.bytes = 100, .busy = true});
  EXPECT_THAT(ChooseToPark(busy, {.used = 2000, .budget = 1600, .promised = 600}), IsEmpty());
}

TEST(Relief, BusyOnesGoOnlyInDangerAndThoseWithStreamsLastAndNeverAll) {
  EXPECT_THAT(Parked(1900), ElementsAre(101, 102));
  EXPECT_THAT(Parked(9000), ElementsAre(101, 102, 402));
}

}  // namespace
}  // namespace berth::fleet
