#include "server/engine_choice.h"

#include "support/testing.h"

namespace berth::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

enum class Kvm { kAbsent, kSilent, kWorking };

// The engines that were tried, and then the choice and its reason, or the error.
std::string Choose(std::string wanted, std::string kept, Kvm kvm) {
  std::string story;
  const auto try_engine = [&](std::string_view engine) -> Task<Result<>> {
    story += fmt::format("try {}; ", engine);
    if (engine == kFirecracker && kvm == Kvm::kSilent) co_return Fail(Code::kInternal, "no answer");
    co_return Ok();
  };
  RunAsync([&]() -> Task<> {
    const Result<> check = kvm == Kvm::kAbsent ? Fail(Code::kUnavailable, "no flag") : Ok();
    const auto choice = co_await ChooseEngine(wanted, kept, check, try_engine);
    story += choice ? choice->engine + ": " + choice->reason : "error: " + choice.error().message;
  });
  return story;
}

TEST(EngineChoice, FirecrackerIsTheDefaultOnceAGuestHasAnswered) {
  EXPECT_EQ(Choose("auto", "", Kvm::kWorking), "try firecracker; firecracker: KVM booted a guest");
}

TEST(EngineChoice, AFirstAutomaticChoiceFallsBackAndSaysWhy) {
  EXPECT_EQ(Choose("auto", "", Kvm::kAbsent),
            "try gvisor; gvisor: Firecracker cannot run: no flag");
  EXPECT_EQ(Choose("auto", "", Kvm::kSilent),
            "try firecracker; try gvisor; gvisor: Firecracker cannot run: no answer");
}

TEST(EngineChoice, NothingElseFallsBack) {
  EXPECT_EQ(Choose("firecracker", "", Kvm::kAbsent), "error: Firecracker cannot run: no flag");
  EXPECT_EQ(Choose("auto", "firecracker", Kvm::kSilent),
            "try firecracker; error: Firecracker cannot run: no answer");
}

TEST(EngineChoice, ADataFolderKeepsItsEngine) {
  EXPECT_THAT(Choose("auto", "gvisor", Kvm::kWorking),
              StartsWith("try gvisor; gvisor: the records"));
  EXPECT_THAT(Choose("gvisor", "firecracker", Kvm::kWorking),
              AllOf(StartsWith("error: "), HasSubstr("keeps its engine, firecracker")));
}

TEST(EngineChoice, KvmNeedsBothTheFlagAndTheDevice) {
  EXPECT_TRUE(CheckKvm("flags\t: fpu svm lm\n", "/dev/null"));
  EXPECT_THAT(CheckKvm("flags\t: fpu svm_lock lm\n", "/dev/null"),
              FailsWith(Code::kUnavailable, "neither the vmx nor the svm flag"));
  EXPECT_THAT(CheckKvm("flags\t: fpu vmx lm\n", "/dev/absent"),
              FailsWith(Code::kInternal, "/dev/absent: No such file"));
}

}  // namespace
}  // namespace berth::server
