// One suite for both engines, on real guests. BERTH_TEST_ENGINE picks the engine.
#include <csignal>

#include "launch/launcher.h"
#include "support/testing.h"

namespace berth::launch {
namespace {

using slot::Verb;
using testing::IsEmpty;

constexpr slot::Size kSize{.vcpus = 2, .memory_mib = 256, .disk_mib = 64};

std::string Variable(const char* name) { return getenv(name) == nullptr ? "" : getenv(name); }

// A helper with a data folder of its own, and a template's snapshot.
class EngineTest : public testing::Test {
 protected:
  // Runs the test's coroutine between setting up and checking that nothing is left.
  template <class Function>
  void OnEngine(Function test) {
    ASSERT_EQ(geteuid(), 0) << "real guests need root";
    const auto whole = [&]() -> Task<> {
      Must(co_await helper_.Call({Verb::kClaim}));
      const bool firecracker = Variable("BERTH_TEST_ENGINE") == "firecracker";
      Must(co_await launcher_.Use(firecracker ? engine::MakeFirecracker() : engine::MakeGvisor()));
      co_await test();
      EXPECT_TRUE(co_await slots_.Drain());
      EXPECT_THAT(Must(co_await helper_.Call({Verb::kList})).bytes, IsEmpty());
    };
    berth::Run(loop_, whole());
  }

  // Also after a failure, which may have left machines running.
  void TearDown() override {
    const auto sweep = [&]() -> Task<> {
      std::ignore = co_await slots_.Adopt({});
      co_await slots_.Drain();
      launcher_.Stop();
      co_await store_.Drain();
    };
    berth::Run(loop_, sweep());
    helper_.Stop();
  }

  Task<std::shared_ptr<Guest>> Launch() {
    auto guest = Must(co_await launcher_.Restore(launcher_.standard()));
    Must(co_await launcher_.Warm(*guest));
    co_return guest;
  }

  static Task<Result<>> Shell(Guest& guest, std::string line,
                              std::chrono::seconds limit = kCallLimit) {
    return guest.Check(Command::Login(std::move(line), "user"), limit);
  }

  fs::path FolderOf(const Snapshot& snapshot) const {
    return folder_.path() / "host/artifacts" / snapshot.saved.artifact;
  }

  // Leaves the guest running.
  Task<Snapshot> Save(Guest& guest) {
    Snapshot snapshot = store_.Draft(guest.shape(), /*has_memory=*/true);
    Must(co_await guest.Tell(wire::kSyncPath));
    Must(co_await launcher_.engine().Save(guest.machine(), snapshot.saved.artifact, {true, true}));
    Must(co_await launcher_.engine().Thaw(guest.machine()));
    Must(co_await store_.Seal(snapshot));
    co_return snapshot;
  }

  pid_t EngineOf(Guest& guest) const {
    const auto file = fmt::format("host/slots/{}/engine", guest.machine().slot());
    return std::stoi(Must(ReadFile(folder_.path() / file)));
  }

  fs::path programs_ = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  TempFolder folder_{programs_};
  asio::io_context loop_;
  engine::HelperClient helper_ = Must(engine::HelperClient::Start(
      folder_.path(), {.programs = programs_,
                       .firecracker = Variable("BERTH_FIRECRACKER"),
                       .allow_no_seccomp = Variable("BERTH_TEST_NO_SECCOMP") == "1"}));
  engine::Slots slots_{loop_.get_executor(), helper_};
  records::Records records_ = Must(records::Records::Open(folder_.path() / "records.db"));
  artifacts::Store store_{loop_.get_executor(), helper_, records_};
  Launcher launcher_{slots_,
                     store_,
                     {.base_size = kSize,
                      .start_limit = 120s,
                      .warm_up = "echo saved | tee on-disk >/dev/shm/in-memory; "
                                 "sleep 9999 >/dev/null 2>&1 &"}};
};

TEST_F(EngineTest, ClonesInheritDiskMemoryAndProcessesAndThenPartWays) {
  OnEngine([&]() -> Task<> {
    const auto one = co_await Launch();
    const auto two = co_await Launch();
    const std::string inherited =
        "grep saved on-disk && grep saved /dev/shm/in-memory && pgrep -x sleep";
    Must(co_await Shell(*one, inherited));
    Must(co_await Shell(*one, "echo new | tee on-disk >/dev/shm/in-memory; pkill -x sleep; sync"));
    EXPECT_FALSE(co_await Shell(*one, inherited));
    Must(co_await Shell(*two, inherited));
    Must(co_await Shell(*(co_await Launch()), inherited));
  });
}

TEST_F(EngineTest, EachOfSeveralSnapshotsHoldsItsOwnMomentAndItsDiskBootsAlone) {
  OnEngine([&]() -> Task<> {
    const auto guest = co_await Launch();
    Must(co_await launcher_.engine().Thaw(guest->machine()));  // It was not frozen.
    std::vector<Snapshot> snapshots;
    for (int i = 0; i < 2; ++i) {
      Must(co_await Shell(*guest, fmt::format("echo {} | tee -a on-disk >>/dev/shm/in-memory", i)));
      snapshots.push_back(co_await Save(*guest));
    }
    for (const auto& [index, lines] : {std::pair{0, "saved 0"}, {1, "saved 0 1"}}) {
      const auto holds = [lines](std::string_view file) {
        return fmt::format("[ \"$(xargs <{})\" = '{}' ]", file, lines);
      };
      Must(co_await store_.Verify(snapshots[index]));
      const auto restored = Must(co_await launcher_.Restore(snapshots[index]));
      Must(co_await restored->Init({}, {}));
      Must(co_await Shell(*restored, holds("on-disk") + " && " + holds("/dev/shm/in-memory")));
      const auto booted = Must(co_await launcher_.Boot(snapshots[index]));
      Must(co_await launcher_.Warm(*booted));
      Must(co_await Shell(*booted,
                          holds("on-disk") + " && ! pgrep -x sleep && [ ! -e /dev/shm/* ]"));
    }
  });
}

TEST_F(EngineTest, ASnapshotGoesWithItsLastHold) {
  OnEngine([&]() -> Task<> {
    Snapshot snapshot = co_await Save(*co_await Launch());
    const fs::path folder = FolderOf(snapshot);
    Must(co_await store_.Sweep());
    EXPECT_TRUE(fs::exists(folder));
    snapshot = {};
    co_await store_.Drain();
    EXPECT_FALSE(fs::exists(folder));
  });
}

TEST_F(EngineTest, AnEngineThatDiesIsNoticed) {
  OnEngine([&]() -> Task<> {
    const auto guest = co_await Launch();
    EXPECT_FALSE(guest->machine().exited());
    kill(EngineOf(*guest), SIGKILL);
    EXPECT_TRUE(co_await Race(guest->machine().WaitForExit(), Sleep(60s)));
    const auto ready = co_await guest->WaitUntilReady(60s);
    EXPECT_THAT(ready, FailsWith(Code::kInternal, "the engine exited"));
  });
}

TEST_F(EngineTest, AGuestThatNeverAnswersIsGivenUp) {
  OnEngine([&]() -> Task<> {
    Guest never_started(Must(co_await launcher_.Prepare()), {});
    const auto ready = co_await never_started.WaitUntilReady(1s);
    EXPECT_THAT(ready, FailsWith(Code::kBadGateway, "did not answer within 1 s"));
  });
}

TEST_F(EngineTest, ARunningGuestCanBeAdopted) {
  OnEngine([&]() -> Task<> {
    const auto first = co_await Launch();
    Must(co_await Shell(*first, "touch mark"));
    co_await slots_.Drain();
    auto left = Must(co_await slots_.Adopt({first->machine().slot()}));
    Guest adopted(std::move(left.machines.at(0)), {});
    Must(co_await Shell(adopted, "test -e mark"));
  });
}

TEST_F(EngineTest, AFailedLaunchLeavesNothing) {
  OnEngine([&]() -> Task<> {
    EXPECT_FALSE(co_await slots_.Prepare({launcher_.standard().shape.kit, "image-absent", kSize}));
    for (const auto& file : fs::directory_iterator(FolderOf(launcher_.standard()) / "memory")) {
      fs::resize_file(file, 10);
    }
    EXPECT_FALSE(co_await launcher_.Restore(launcher_.standard()));
  });
}

TEST_F(EngineTest, ABurstOfRequestsWaitsForTheHelper) {
  OnEngine([&]() -> Task<> {
    int answered = 0;
    const auto ask = [&]() -> Task<> {
      if (co_await helper_.Call({Verb::kDestroy, slot::kMaxSlot})) ++answered;
    };
    const auto burst = [&]() -> Task<> {
      TaskSet calls(loop_.get_executor());
      for (int i = 0; i < 800; ++i) calls.Spawn(ask());
      co_await calls.Join();
    };
    co_await Race(helper_.WaitForExit(), burst());
    EXPECT_EQ(answered, 800);
  });
}

TEST_F(EngineTest, TheHelperTakesOnlyPlainNamesAndNumbersInRange) {
  OnEngine([&]() -> Task<> {
    using slot::Name;
    const Name kit(launcher_.standard().shape.kit);
    const Name image(launcher_.standard().shape.image);
    const Name snapshot(launcher_.standard().saved.artifact);
    const std::vector<std::pair<slot::Request, std::string>> refusals = {
        {{Verb::kPrepare, 0, {}, {}, kit, image, kSize}, "invalid slot"},
        {{Verb::kDestroy, slot::kMaxSlot + 1}, "invalid slot"},
        {{Verb::kPrepare, 9, {}, {}, kit, Name("image-/../x"), kSize}, "invalid name"},
        {{Verb::kPrepare, 9, {}, {}, snapshot, image, kSize}, "invalid name"},
        {{Verb::kRestore, 9, Name(std::string(64, 'a'))}, "invalid name"},
        {{Verb::kSave, 9, Name("kit-mine")}, "invalid name"},
        {{Verb::kSeal, 0, kit}, "invalid name"},
        {{Verb::kRemove, 0, Name("")}, "invalid name"},
        {{Verb::kRemove, 0, Name("..")}, "invalid name"},
        {{Verb::kPrepare, 9, {}, {}, kit, image, {}}, "invalid size"},
        {{Verb::kClaim, 9}, "invalid request"}};
    const auto socket = co_await helper_.Call({Verb::kSocket, 9});
    EXPECT_THAT(socket, FailsWith(Code::kNotFound, "not running"));
    for (const auto& [request, reason] : refusals) {
      const auto reply = co_await helper_.Call(request);
      EXPECT_THAT(reply, FailsWith(Code::kInvalidArgument, reason));
    }
  });
}

}  // namespace
}  // namespace berth::launch
