#include <sys/mount.h>
#include <sys/xattr.h>

#include "base/defer.h"
#include "base/random.h"
#include "guest/files/file_writer.h"
#include "harness.h"

namespace berth::guest {
namespace {

// On both sides of the limit where a file is staged rather than written in place.
constexpr std::array<size_t, 2> kSizes = {100'000, 20 * FileWriter::kMaxInPlaceBytes};

std::string Part(std::string_view disposition, std::string_view content) {
  return fmt::format("--edge\r\nContent-Disposition: form-data; {}\r\n\r\n{}\r\n", disposition,
                     content);
}

class Transfers : public GuestTest {
 protected:
  http::Response UploadForm(std::string_view query, std::string_view body) {
    return Fetch({"POST",
                  fmt::format("/files{}", query),
                  {{"Content-Type", "multipart/form-data; boundary=edge"}}},
                 body);
  }
  http::Response Download(std::string_view path, http::Headers headers = {}) {
    return Fetch({"GET", fmt::format("/files?path={}", path), std::move(headers)});
  }
  std::string Content(std::string_view path) { return Must(ReadFile(home() / path)); }
};

TEST_F(Transfers, CarryEveryByteBothWays) {
  for (const size_t size : {kSizes[1], kSizes[0], size_t{65536}, size_t{1}, size_t{0}}) {
    const std::string content = RandomBytes(size);
    EXPECT_EQ(Upload("d/f", content).body,
              fmt::format(R"([{{"name":"f","path":"{}/d/f","type":"file"}}])", home().native()));
    EXPECT_TRUE(Download("d/f").body == content) << size;
  }
  EXPECT_EQ(Shell("stat -c %a d d/f; ls -A d").out, "755\n644\nf\n");
}

TEST_F(Transfers, OverwriteThroughLinksAndKeepTheMode) {
  Shell("touch f; chmod 750 f; ln -s f link");
  for (const size_t size : kSizes) {
    EXPECT_EQ(Upload("link", std::string(size, 'x')).status, 200);
    EXPECT_EQ(Shell("stat -c '%a %s' f").out, fmt::format("750 {}\n", size));
  }
}

TEST_F(Transfers, TakeEachFilePartOfAForm) {
  const http::Response reply = UploadForm(
      "", Part(R"(name="file"; filename="a/é;b\c")", "one") + Part(R"(name="other")", "ignored") +
              Part("name=file; filename=two", "") + "--edge--\r\n");
  EXPECT_EQ(reply.status, 200);
  EXPECT_EQ(Content("a/é;b\\c"), "one");
  EXPECT_EQ(Content("two"), "");
  EXPECT_EQ(UploadForm("?path=q", Part("name=file; filename=no", "x") + "--edge--").status, 200);
  EXPECT_EQ(Shell("ls").out, "a\nq\ntwo\n");
}

TEST_F(Transfers, InflateGzipOfSeveralMembers) {
  const std::string packed = Shell("{ seq 500000 | gzip; echo end | gzip; }").out;
  const http::Headers gzip = {{"Content-Encoding", "gzip"}};
  EXPECT_EQ(Upload("f", packed, gzip).status, 200);
  EXPECT_THAT(Upload("f", packed.substr(0, packed.size() - 1), gzip).body, HasSubstr("cut short"));
  EXPECT_THAT(Upload("f", "plain", gzip).body, HasSubstr("malformed gzip"));
  EXPECT_TRUE(Content("f") == Shell("seq 500000; echo end").out);
}

TEST_F(Transfers, RefuseBadRequestsWithTheCause) {
  Shell("mkfifo fifo; touch f");
  const auto expect = [](const http::Response& reply, int status, const std::string& cause) {
    EXPECT_EQ(reply.status, status) << cause;
    EXPECT_THAT(reply.body, HasSubstr(cause));
  };
  const std::string part = Part("name=file; filename=p", "x");
  expect(UploadForm("", part + part + "--edge--"), 400, "twice");
  expect(UploadForm("", part), 400, "closing boundary");
  expect(UploadForm("", Part("name=file", "x") + "--edge--"), 400, "'path'");
  expect(Fetch({"POST", "/files?path=f"}, "x"), 400, "Content-Type");
  expect(Upload("f", "x", {{"Content-Encoding", "br"}}), 400, "Content-Encoding");
  expect(Upload("f&username=no", "x"), 401, "invalid username: 'no'");
  expect(Upload("f/below", "x"), 400, "not a directory");
  expect(Upload(".", "x"), 400, "is a directory");
  expect(Upload("fifo", "x"), 400, "not a regular file");
  expect(Download("fifo"), 400, "not a regular file");
  expect(Download("."), 400, "is a directory");
  expect(Download("gone"), 404, "does not exist");
}

TEST_F(Transfers, ThatAreAbandonedLeaveTheOldFile) {
  Upload("f", "old");
  auto connection = Send({"POST", "/files?path=f", {{"Content-Type", "application/octet-stream"}}},
                         std::string(kSizes[1], 'x'));
  const auto entries = [&] { return std::distance(fs::directory_iterator(home()), {}); };
  EXPECT_TRUE(Eventually([&] { return entries() == 2; }));
  connection.reset();
  EXPECT_TRUE(Eventually([&] { return entries() == 1; }));
  EXPECT_EQ(Content("f"), "old");
}

TEST_F(Transfers, ToAFullDiskLeaveTheOldFile) {
  if (unshare(CLONE_NEWNS) < 0) GTEST_SKIP() << "needs a mount namespace";
  ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
  ASSERT_EQ(mount("small", home().c_str(), "tmpfs", 0, "size=1m"), 0);
  const Defer unmount([&] { umount2(home().c_str(), MNT_DETACH); });
  Shell("printf old >f; cat /dev/zero >filler");
  for (const size_t size : kSizes) {
    EXPECT_EQ(Upload("f", std::string(size, 'x')).status, 507);
    EXPECT_EQ(Upload("new", std::string(size, 'x')).status, 507);
    EXPECT_EQ(Shell("ls -A; cat f").out, "f\nfiller\nold");
  }
}

TEST_F(Transfers, ReplaceTheMetadata) {
  if (setxattr(home().c_str(), "user.probe", "", 0, 0) < 0) GTEST_SKIP() << "needs user xattrs";
  const auto metadata = [&] {
    json::object reply = Must(Call("filesystem.Filesystem/Stat", {{"path", "f"}}));
    return Serialize(reply["entry"].as_object()["metadata"]);
  };
  for (const size_t size : kSizes) {
    const std::string content(size, 'x');
    EXPECT_THAT(Upload("f", content, {{"X-Metadata-Old", "1"}}).body, HasSubstr(R"({"old":"1"})"));
    Upload("f", content, {{"x-metadata-New", "a b"}});
    EXPECT_EQ(metadata(), R"({"new":"a b"})");
    Upload("f", content);
    EXPECT_EQ(metadata(), "null");
  }
  EXPECT_EQ(Upload("f", "", {{"X-Metadata-K", "é"}}).status, 400);
  EXPECT_EQ(Upload("f", "", {{"X-Metadata-K", std::string(4096, 'v')}}).status, 400);
  EXPECT_EQ(Upload("f", "", {{"X-Metadata-" + std::string(247, 'k'), "v"}}).status, 400);
}

TEST_F(Transfers, ServeRanges) {
  for (const size_t size : {size_t{10}, kSizes[0]}) {
    const std::string content = RandomBytes(size);
    Upload("f", content);
    const auto range = [&](std::string field) {
      return Download("f", {{"Range", std::move(field)}});
    };
    const http::Response middle = range("bytes=2-4");
    EXPECT_EQ(middle.status, 206);
    EXPECT_EQ(middle.headers.Get("Content-Range"), fmt::format("bytes 2-4/{}", size));
    EXPECT_EQ(middle.body, content.substr(2, 3));
    EXPECT_EQ(range("bytes=-3").body, content.substr(size - 3));
    EXPECT_TRUE(range("bytes=7-").body == content.substr(7));
    EXPECT_TRUE(range("bytes=7-999999").body == content.substr(7));
    EXPECT_EQ(range(fmt::format("bytes={}-", size)).status, 416);
    EXPECT_EQ(range("bytes=4-2").status, 200);
  }
}

TEST_F(Transfers, NameTheFileForBrowsers) {
  Upload("%C3%A9+x.PNG", "x");
  const http::Response reply = Fetch({"HEAD", "/files?path=%C3%A9+x.PNG"});
  EXPECT_EQ(reply.headers.Get("Content-Disposition"), "inline; filename*=utf-8''%C3%A9%20x.PNG");
  EXPECT_EQ(reply.headers.Get("Content-Type"), "image/png");
}

TEST_F(Transfers, ReadFilesThatMisstateTheirSize) {
  EXPECT_EQ(Download("/proc/version").body, Must(ReadFile("/proc/version")));
  Stream stream = Start("A=$(printf %100000s) exec sh -c 'echo ready; read x'");
  ReadUntil(stream, "ready");
  const std::string path = fmt::format("/proc/{}/environ", stream.pid);
  const std::string variables = Download(path).body;
  EXPECT_GT(variables.size(), 100'000);
  EXPECT_TRUE(variables == Must(ReadFile(path)));
}

}  // namespace
}  // namespace berth::guest
