#include "harness.h"

namespace berth::guest {
namespace {

class Filesystem : public GuestTest {
 protected:
  Result<json::object> Fs(std::string_view method, const json::object& request,
                          http::Headers headers = {}) {
    return Call(fmt::format("filesystem.Filesystem/{}", method), request, std::move(headers));
  }
  json::value Stat(std::string_view path) { return Must(Fs("Stat", {{"path", path}})).at("entry"); }

  std::vector<std::string> List(std::string_view path, int depth) {
    const json::object reply = Must(Fs("ListDir", {{"path", path}, {"depth", depth}}));
    std::vector<std::string> paths;
    for (const json::value& entry : reply.at("entries").as_array()) {
      paths.push_back(fs::path(entry.at("path").as_string().c_str()).lexically_relative(home()));
    }
    return paths;
  }
};

TEST_F(Filesystem, DescribesAFile) {
  Shell("printf abc >f; touch -d '2020-01-02 03:04:05.678 UTC' f");
  EXPECT_EQ(Stat("~/f"), json::value({{"name", "f"},
                                      {"type", "FILE_TYPE_FILE"},
                                      {"path", (home() / "f").native()},
                                      {"size", "3"},
                                      {"mode", 0644},
                                      {"permissions", "-rw-r--r--"},
                                      {"owner", "tester"},
                                      {"group", "testers"},
                                      {"modifiedTime", "2020-01-02T03:04:05.678Z"}}));
}

TEST_F(Filesystem, DescribesALinkByItsTarget) {
  Shell("mkdir -m 700 d; ln -s d one; ln -s one two; ln -s gone dangling");
  const json::value link = Stat("two");
  EXPECT_EQ(link.at("type"), "FILE_TYPE_DIRECTORY");
  EXPECT_EQ(link.at("mode"), 0700);
  EXPECT_EQ(link.at("permissions"), "Lrwxrwxrwx");
  EXPECT_EQ(link.at("symlinkTarget"), fs::canonical(home() / "d").c_str());
  EXPECT_EQ(Stat("dangling").at("type"), "FILE_TYPE_SYMLINK");
}

TEST_F(Filesystem, RefusesBadPaths) {
  Shell("touch f");
  const auto stat = [&](std::string_view path) { return Fs("Stat", {{"path", path}}); };
  EXPECT_THAT(stat("gone"), FailsWith(Code::kNotFound, "gone"));
  EXPECT_THAT(stat("f/below"), FailsWith(Code::kNotFound, "below"));
  EXPECT_THAT(stat("~other/f"), FailsWith(Code::kInvalidArgument, "'~'"));
  EXPECT_THAT(stat(std::string_view("f\0g", 3)), FailsWith(Code::kInvalidArgument, "NUL"));
  EXPECT_THAT(stat(std::string(300, 'x')), FailsWith(Code::kInvalidArgument, "too long"));
  EXPECT_THAT(Fs("Stat", {{"path", 7}}), FailsWith(Code::kInvalidArgument, "'path'"));
}

TEST_F(Filesystem, MakesADirectoryOnce) {
  Shell("touch f");
  EXPECT_EQ(Must(Fs("MakeDir", {{"path", "a/b/"}})).at("entry").at("permissions"), "drwxr-xr-x");
  EXPECT_THAT(Fs("MakeDir", {{"path", "a/b"}}), FailsWith(Code::kAlreadyExists, "a/b"));
  EXPECT_THAT(Fs("MakeDir", {{"path", "f"}}), FailsWith(Code::kInvalidArgument, "not a directory"));
  EXPECT_THAT(Fs("MakeDir", {{"path", "f/d"}}),
              FailsWith(Code::kInvalidArgument, "not a directory"));
}

TEST_F(Filesystem, GivesEveryNewLevelToTheCaller) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  Must(Fs("MakeDir", {{"path", "a/b"}}, AsOther()));
  Upload("c/d/f&username=other", "x");
  for (const char* path : {"a", "a/b", "c", "c/d", "c/d/f"}) {
    EXPECT_EQ(Stat(path).at("owner"), "other") << path;
  }
  EXPECT_EQ(Stat("").at("owner"), "tester");
}

TEST_F(Filesystem, MovesIntoNewParents) {
  Shell("touch f");
  EXPECT_THAT(Fs("Move", {{"source", "gone"}, {"destination", "x/g"}}),
              FailsWith(Code::kNotFound, "gone"));
  Must(Fs("Move", {{"source", "f"}, {"destination", "a/g"}}));
  EXPECT_THAT(List("", 9), ElementsAre("a", "a/g"));
}

TEST_F(Filesystem, RemovesATreeButNotWhatItLinksTo) {
  Shell("mkdir -p keep t/u; touch keep/f t/u/{1..600}; ln -s ../keep t/link; ln -s keep link");
  for (const char* path : {"t", "link/", "gone"}) Must(Fs("Remove", {{"path", path}}));
  EXPECT_THAT(Fs("Remove", {{"path", ""}}), FailsWith(Code::kInvalidArgument, "'path'"));
  EXPECT_THAT(List("", 9), ElementsAre("keep", "keep/f"));
}

TEST_F(Filesystem, ListsDepthFirstAndFollowsOnlyTheRoot) {
  Shell("mkdir -p b/d; touch a b/c b/d/e b.x; ln -s b link");
  EXPECT_THAT(List("", 0), ElementsAre("a", "b", "b.x", "link"));
  EXPECT_THAT(List("", 2), ElementsAre("a", "b", "b/c", "b/d", "b.x", "link"));
  EXPECT_THAT(List("link", 1), ElementsAre("link/c", "link/d"));
  EXPECT_THAT(Fs("ListDir", {{"path", "a"}}), FailsWith(Code::kInvalidArgument, "not a directory"));
}

TEST_F(Filesystem, ListsThousandsWhateverTheirNames) {
  Shell(R"(touch {1..3000} $'\xff"\n')");
  const std::vector<std::string> names = List("", 1);
  EXPECT_EQ(names.size(), 3001);
  EXPECT_EQ(names.back(), "\uFFFD\"\n");
}

}  // namespace
}  // namespace berth::guest
