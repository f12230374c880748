#include "launch/admission.h"

#include "support/testing.h"

namespace berth::launch {
namespace {

constexpr int64_t kMiB = 1 << 20;

class AdmissionTest : public testing::Test {
 protected:
  template <class Function>
  void Run(Function test) {
    berth::Run(loop_, test());
  }

  // Whether it gets in at once.
  Task<bool> Fits(Admission::Demand demand) {
    admission_.Refresh();
    std::optional<Result<Admission::Ticket>> ticket;
    co_return co_await Race(StoreIn(ticket, admission_.Admit(std::move(demand))), Sleep(5ms));
  }

  asio::io_context loop_;
  MemoryUse use_{.spare_on_host = 99'999 * kMiB};
  Admission admission_{loop_.get_executor(),
                       {.sandboxes = 2, .memory_mib = 1000, .queue_seconds = 1},
                       [this] { return use_; }};
};

TEST_F(AdmissionTest, ANewSandboxLeavesATenthForThoseThatExist) {
  Run([&]() -> Task<> {
    use_.held = 800 * kMiB;
    EXPECT_TRUE(co_await Fits({100 * kMiB}));
    EXPECT_FALSE(co_await Fits({101 * kMiB}));
    EXPECT_TRUE(co_await Fits({.bytes = 200 * kMiB, .exists = true}));
    EXPECT_FALSE(co_await Fits({.bytes = 201 * kMiB, .exists = true}));
  });
}

TEST_F(AdmissionTest, WhatOtherProgramsHoldShrinksTheBudget) {
  Run([&]() -> Task<> {
    use_ = {.held = 100 * kMiB, .spare_on_host = 10 * kMiB};
    EXPECT_FALSE(co_await Fits({kMiB}));
    const auto refused = co_await admission_.Admit({kMiB});
    EXPECT_THAT(refused, FailsWith(Code::kResourceExhausted, "hold 100 MiB of its 110 MiB"));
  });
}

TEST_F(AdmissionTest, APromiseCountsUntilItIsMeasured) {
  Run([&]() -> Task<> {
    auto ticket = Must(co_await admission_.Admit({500 * kMiB}));
    EXPECT_FALSE(co_await Fits({500 * kMiB}));
    ticket.promise.reset();
    EXPECT_TRUE(co_await Fits({500 * kMiB}));
  });
}

TEST_F(AdmissionTest, OneWithASeatPassesThoseThatWaitForOne) {
  Run([&]() -> Task<> {
    const Seat kept = admission_.TakeSeat();
    Seat freed = admission_.TakeSeat();
    std::optional<Result<Admission::Ticket>> waiting;
    TaskSet tasks(loop_.get_executor());
    tasks.Spawn(StoreIn(waiting, admission_.Admit({})));
    EXPECT_TRUE(co_await Fits({.seat = kept, .exists = true}));
    EXPECT_FALSE(waiting);
    freed.reset();
    co_await tasks.Join();
    EXPECT_TRUE(*waiting);
  });
}

}  // namespace
}  // namespace berth::launch
