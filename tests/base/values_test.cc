#include <rapidcheck.h>

#include <boost/json/parse.hpp>

#include "base/json.h"
#include "base/random.h"
#include "base/text.h"
#include "base/time.h"
#include "support/testing.h"

namespace berth {
namespace {

using testing::ElementsAre;

TEST(Text, SplitDropsEmptyPieces) { EXPECT_THAT(Split("/a//b/", '/'), ElementsAre("a", "b")); }

TEST(Text, ParseNumberTakesTheWholeTextOrNothing) {
  EXPECT_EQ(ParseNumber<uint16_t>("65535"), 65535);
  for (const char* text : {"", "65536", "-1", "1x", " 1", "1.0"}) {
    EXPECT_EQ(ParseNumber<uint16_t>(text), std::nullopt) << text;
  }
}

TEST(Text, ValidUtf8KeepsValidTextAndReplacesTheRest) {
  EXPECT_EQ(ValidUtf8("aé€😀"), "aé€😀");
  EXPECT_EQ(ValidUtf8("a\xFF"), "a�");
  EXPECT_EQ(ValidUtf8("\xC0\xAF"), "��");       // Overlong.
  EXPECT_EQ(ValidUtf8("\xED\xA0\x80"), "���");  // A surrogate.
}

TEST(Text, PrintableEscapesWhatATerminalWouldObey) {
  EXPECT_EQ(Printable("a\n\x1b[2J\xC2\x9B é"), "a\\x0a\\x1b[2J\\x9b é");
}

TEST(Json, AnyBytesSerializeToValidJson) {
  EXPECT_TRUE(rc::check([](const std::string& bytes) {
    boost::system::error_code error;
    json::parse(Serialize(json::object{{"text", bytes}}), error);
    RC_ASSERT(!error);
  }));
}

TEST(Json, ErrorsNameTheCause) {
  EXPECT_THAT(ParseObject("{"), FailsWith(Code::kInvalidArgument, "malformed JSON"));
  EXPECT_THAT(ParseObject("[]"), FailsWith(Code::kInvalidArgument, "must be an object"));
  EXPECT_THAT(ParseObject(std::string(100'000, '[')), FailsWith(Code::kInvalidArgument, "nested"));
  const json::object object =
      Must(ParseObject(R"({"n": 1.5, "map": {"a": 1}, "list": [["a", "b"]]})"));
  EXPECT_THAT(Optional<int64_t>(object, "n"), FailsWith(Code::kInvalidArgument, "'n' must be"));
  EXPECT_THAT(Optional<StringMap>(object, "map"), FailsWith(Code::kInvalidArgument, "'map'"));
  EXPECT_THAT(Optional<StringMap>(object, "list"), FailsWith(Code::kInvalidArgument, "'list'"));
  EXPECT_THAT(Required<bool>(object, "x"), FailsWith(Code::kInvalidArgument, "'x' is required"));
}

TEST(Json, ToleratesAByteOrderMarkNullsAndWholeFloats) {
  const json::object object = Must(ParseObject("\xEF\xBB\xBF{\"a\": null, \"b\": 30.0}\r\n"));
  EXPECT_EQ(Must(OptionalOr<int64_t>(object, "a", 7)), 7);
  EXPECT_EQ(Must(Required<int64_t>(object, "b")), 30);
}

TEST(Time, FormatsAndParsesBack) {
  EXPECT_EQ(FormatTime(Time(1'700'000'000'005ms)), "2023-11-14T22:13:20.005Z");
  EXPECT_TRUE(rc::check([](uint32_t seconds, uint16_t milliseconds) {
    const Time time = Time(seconds * 1s + milliseconds * 1ms);
    RC_ASSERT(ParseTime(FormatTime(time)) == time);
  }));
}

TEST(Time, ParsesOffsetsAndFractions) {
  EXPECT_EQ(ParseTime("2023-11-15T00:13:20.5+02:00"), Time(1'700'000'000'500ms));
  EXPECT_EQ(ParseTime("2023-11-14T22:13:20.005999Z"), Time(1'700'000'000'005ms));
  for (const char* text : {"", "2023-11-14", "2023-11-14T22:13:20", "2023-11-14T22:13:20Zx"}) {
    EXPECT_EQ(ParseTime(text), std::nullopt) << text;
  }
}

TEST(Random, IdsFitInAHostName) {
  EXPECT_THAT(RandomId(24), testing::MatchesRegex("[a-z0-9]{24}"));
  EXPECT_NE(RandomId(24), RandomId(24));
}

}  // namespace
}  // namespace berth
