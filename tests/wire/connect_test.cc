#include "wire/connect.h"

#include "support/pieces.h"
#include "support/testing.h"

namespace berth::wire {
namespace {

using namespace std::string_literals;

TEST(Frames, HaveAFlagAndABigEndianLength) {
  EXPECT_EQ(MessageFrame("{}"), "\0\0\0\0\2{}"s);
  EXPECT_EQ(LastFrame(Ok()), "\2\0\0\0\2{}"s);
  EXPECT_EQ(FramePrefix(0x01020380), "\0\1\2\3\x80"s);
}

TEST(Frames, SplitAlikeHoweverTheyArrive) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& sent) {
    std::string stream;
    for (const auto& message : sent) stream += MessageFrame(message);
    FrameSplitter splitter;
    std::vector<std::string> received;
    for (const auto piece : RandomPieces(stream)) {
      splitter.Append(piece);
      while (const auto frame = Must(splitter.Next())) received.emplace_back(frame->message);
    }
    RC_ASSERT(received == sent);
    RC_ASSERT(splitter.empty());
  }));
}

TEST(Frames, AreRefusedByTheirPrefixAlone) {
  FrameSplitter oversized(/*max_message_bytes=*/1024);
  oversized.Append(FramePrefix(1025));
  EXPECT_THAT(oversized.Next(), FailsWith(Code::kTooLarge, "1 KiB"));
  FrameSplitter compressed;
  compressed.Append("\1\0\0\0\2"s);
  EXPECT_THAT(compressed.Next(), FailsWith(Code::kInvalidArgument, "flags"));
}

TEST(Frames, TheLastCarriesTheOutcome) {
  FrameSplitter splitter;
  splitter.Append(LastFrame(Fail(Code::kNotFound, "gone")) + LastFrame(Ok()));
  const Frame failed = *Must(splitter.Next());
  EXPECT_TRUE(failed.last);
  EXPECT_EQ(failed.message, R"({"error":{"code":"not_found","message":"gone"}})");
  EXPECT_THAT(ParseOutcome(failed.message), FailsWith(Code::kNotFound, "gone"));
  EXPECT_TRUE(ParseOutcome(Must(splitter.Next())->message));
}

TEST(Frames, SkimmingFindsEveryShortMessageHoweverTheStreamIsCut) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& messages) {
    std::string stream;
    std::vector<std::string> short_ones;
    for (const std::string& message : messages) {
      stream += MessageFrame(message);
      if (message.size() <= 10) short_ones.push_back(message);
    }
    std::vector<std::string> found;
    FrameSkimmer skimmer(10, [&](std::string_view message) { found.emplace_back(message); });
    for (const auto piece : RandomPieces(stream)) skimmer.Append(piece);
    RC_ASSERT(found == short_ones);
  }));
}

TEST(Errors, UseOnlyCodesThatConnectKnows) {
  EXPECT_EQ(ConnectError({Code::kTooLarge}).at("code"), "invalid_argument");
  EXPECT_EQ(ConnectStatus(Code::kTooLarge), 400);
  EXPECT_EQ(ConnectError({Code::kDiskFull}).at("code"), "internal");
  EXPECT_EQ(ConnectStatus(Code::kDiskFull), 500);
  EXPECT_EQ(ParseConnectError({{"code", "data_loss"}}).code, Code::kInternal);
}

}  // namespace
}  // namespace berth::wire
