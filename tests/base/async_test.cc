#include "base/async.h"

#include <sys/eventfd.h>

#include "base/defer.h"
#include "base/readable.h"
#include "support/testing.h"

namespace berth {
namespace {

Task<> Hang(int& unwound) {
  const Defer count([&] { ++unwound; });
  co_await Forever();
  ADD_FAILURE() << "ran on after it was cancelled";
}

TEST(Async, TurnsComeInOrderAndSkipWhoeverLeavesTheLine) {
  RunAsync([]() -> Task<> {
    const Executor executor = co_await asio::this_coro::executor;
    Turns turns(executor, /*at_once=*/2);
    std::vector<int> served;
    const auto queue = [&](int number) -> Task<> {
      const auto turn = co_await turns.Take();
      served.push_back(number);
    };
    auto first = co_await turns.Take();
    const auto second = co_await turns.Take();
    TaskSet staying(executor);
    TaskSet leaving(executor);
    for (int number = 1; number <= 4; ++number)
      (number % 2 ? leaving : staying).Spawn(queue(number));
    co_await Sleep(5ms);
    EXPECT_THAT(served, testing::IsEmpty());
    leaving.Cancel();
    first.reset();
    co_await staying.Join();
    co_await leaving.Join();
    EXPECT_THAT(served, testing::ElementsAre(2, 4));
  });
}

TEST(Async, AnEventOfAClosedDescriptorDoesNotMakeANewOneReadable) {
  RunAsync([]() -> Task<> {
    const Executor executor = co_await asio::this_coro::executor;
    Descriptor first(executor, eventfd(1, EFD_CLOEXEC));
    Descriptor stale(executor, eventfd(1, EFD_CLOEXEC));
    stale.async_wait(Descriptor::wait_read, [](auto) {});
    // Both events are fetched together, and Asio gives the next descriptor the other's place.
    co_await WaitUntilReadable(first);
    stale.close();
    Descriptor quiet(executor, eventfd(0, EFD_CLOEXEC));
    std::optional<bool> readable;
    EXPECT_FALSE(co_await Race(StoreIn(readable, WaitUntilReadable(quiet)), Sleep(20ms)));
  });
}

TEST(Async, RaceUnwindsTheLoserBeforeItReturns) {
  RunAsync([]() -> Task<> {
    int unwound = 0;
    EXPECT_FALSE(co_await Race(Hang(unwound), Sleep(1ms)));
    EXPECT_EQ(unwound, 1);
  });
}

TEST(Async, WithTimeoutNamesWhatTimedOut) {
  RunAsync([]() -> Task<> {
    const auto slow = []() -> Task<Result<int>> {
      co_await Forever();
      co_return 1;
    };
    const auto result = co_await WithTimeout(1ms, "the wait", slow());
    EXPECT_THAT(result, FailsWith(Code::kDeadlineExceeded, "the wait timed out"));
  });
}

TEST(Async, CancellingASetReachesTasksInsideARace) {
  RunAsync([]() -> Task<> {
    int unwound = 0;
    const auto both = [&]() -> Task<> { co_await Race(Hang(unwound), Hang(unwound)); };
    TaskSet tasks(co_await asio::this_coro::executor);
    tasks.Spawn(both());
    co_await Sleep(1ms);
    tasks.Cancel();
    co_await tasks.Join();
    EXPECT_EQ(unwound, 2);
  });
}

TEST(Async, SignalWakesEveryWaiter) {
  RunAsync([]() -> Task<> {
    const Executor executor = co_await asio::this_coro::executor;
    Signal signal(executor);
    TaskSet tasks(executor);
    for (int i = 0; i < 3; ++i) tasks.Spawn(signal.Wait());
    co_await Sleep(1ms);
    EXPECT_EQ(tasks.size(), 3);
    signal.NotifyAll();
    co_await tasks.Join();
  });
}

}  // namespace
}  // namespace berth
