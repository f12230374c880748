#include <fcntl.h>

#include "harness.h"

namespace berth::guest {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;

std::string Summary(const json::value& event) {
  const std::string_view type = event.at("type").as_string();
  return fmt::format("{} {}", type.substr(type.rfind('_') + 1),
                     event.at("name").as_string().c_str());
}

class Watchers : public GuestTest {
 protected:
  json::object Watch(const json::object& request) {
    return Must(Call("filesystem.Filesystem/CreateWatcher", request));
  }
  Result<json::object> GetEvents(const json::object& watcher) {
    return Call("filesystem.Filesystem/GetWatcherEvents", watcher);
  }
  std::vector<std::string> Poll(const json::object& watcher) {
    const json::object reply = Must(GetEvents(watcher));
    std::vector<std::string> events;
    for (const json::value& event : reply.at("events").as_array()) events.push_back(Summary(event));
    return events;
  }
};

TEST_F(Watchers, SeeANewUploadAsExactlyThreeEvents) {
  const json::object watcher = Watch({});
  for (const size_t size : {0, 10, 5'000'000}) {
    Upload("f", std::string(size, 'x'));
    EXPECT_THAT(Poll(watcher), ElementsAre("CREATE f", "CHMOD f", "WRITE f")) << size;
    Upload("f", std::string(size, 'y'));
    EXPECT_THAT(Poll(watcher), Contains("WRITE f")) << size;
    fs::remove(home() / "f");
    EXPECT_THAT(Poll(watcher), ElementsAre("REMOVE f"));
  }
}

TEST_F(Watchers, FollowDirectoriesAsTheyComeMoveAndLeave) {
  Shell("mkdir -p root/old");
  const json::object flat = Watch({{"path", "root"}});
  const json::object deep = Watch({{"path", "root"}, {"recursive", true}});
  Shell(": >root/old/f");
  EXPECT_THAT(Poll(flat), IsEmpty());
  EXPECT_THAT(Poll(deep), ElementsAre("CREATE old/f"));
  Upload("root/a/b/f", "x");
  EXPECT_THAT(Poll(deep),
              ::testing::IsSupersetOf({"CREATE a", "CREATE a/b", "CREATE a/b/f", "WRITE a/b/f"}));
  Shell("mv root/a root/z; rm root/z/b/f");
  EXPECT_THAT(Poll(deep), ElementsAre("RENAME a", "CREATE z", "REMOVE z/b/f"));
  Shell("mv root/z away; : >away/b/f");
  EXPECT_THAT(Poll(deep), ElementsAre("RENAME z"));
}

TEST_F(Watchers, ReportOverflowAfterWhatTheyKept) {
  const json::object watcher = Watch({});
  // They alternate, because equal neighbours are merged.
  const std::array files = {Must(Open(home() / "a", O_WRONLY | O_CREAT)),
                            Must(Open(home() / "b", O_WRONLY | O_CREAT))};
  for (size_t i = 0; i <= Watcher::kMaxEvents; ++i) {
    Must(WriteAll(files[i % 2].get(), "x"));
    if (i % 5000 == 0) Pause(5ms);
  }
  EXPECT_THAT(Poll(watcher).size(), ::testing::Gt(10'000));
  EXPECT_THAT(GetEvents(watcher), FailsWith(Code::kResourceExhausted, "missed"));
}

TEST_F(Watchers, StreamEventsWithEntriesUntilTheDeadline) {
  Stream stream = OpenStream("filesystem.Filesystem/WatchDir", {{"includeEntry", true}},
                             {{"Connect-Timeout-Ms", "1800"}, {"Keepalive-Ping-Interval", "1"}});
  EXPECT_EQ(Serialize(*NextMessage(stream)), R"({"start":{}})");
  fs::create_directory(home() / "d");
  const json::value created = NextMessage(stream)->at("filesystem");
  EXPECT_EQ(Summary(created), "CREATE d");
  EXPECT_EQ(created.at("entry").at("type"), "FILE_TYPE_DIRECTORY");
  fs::remove(home() / "d");
  EXPECT_EQ(Serialize(*NextMessage(stream)),
            R"({"filesystem":{"name":"d","type":"EVENT_TYPE_REMOVE"}})");
  EXPECT_EQ(Serialize(*NextMessage(stream)), R"({"keepalive":{}})");
  EXPECT_FALSE(NextMessage(stream));
  EXPECT_THAT(*stream.outcome, FailsWith(Code::kDeadlineExceeded, "timed out"));
}

TEST_F(Watchers, ReleaseTheirDescriptors) {
  const auto descriptors = [] {
    return std::distance(fs::directory_iterator("/proc/self/fd"), {});
  };
  Pause(1ms);
  const auto before = descriptors();
  OpenStream("filesystem.Filesystem/WatchDir", json::object());
  const json::object watcher = Watch({});
  Must(Call("filesystem.Filesystem/RemoveWatcher", watcher));
  EXPECT_THAT(GetEvents(watcher), FailsWith(Code::kNotFound, "watcher"));
  EXPECT_TRUE(Eventually([&] { return descriptors() == before; }));
}

TEST_F(Watchers, NeedADirectory) {
  Upload("f", "");
  const char* method = "filesystem.Filesystem/CreateWatcher";
  EXPECT_THAT(Call(method, {{"path", "f"}}), FailsWith(Code::kInvalidArgument, "not a directory"));
  EXPECT_THAT(Call(method, {{"path", "gone"}}), FailsWith(Code::kNotFound, "gone"));
}

}  // namespace
}  // namespace berth::guest
