#include "base/base64.h"

#include <rapidcheck.h>

#include "support/testing.h"

namespace berth {
namespace {

TEST(Base64, MatchesTheRfcVectors) {
  for (const auto& [bytes, text] : {std::pair{"", ""},
                                    {"f", "Zg=="},
                                    {"fo", "Zm8="},
                                    {"foo", "Zm9v"},
                                    {"foob", "Zm9vYg=="},
                                    {"foobar", "Zm9vYmFy"}}) {
    EXPECT_EQ(Base64Encode(bytes), text);
    EXPECT_EQ(Must(Base64Decode(text)), bytes);
  }
}

TEST(Base64, DecodesTheUrlAlphabetAndUnpaddedText) {
  EXPECT_EQ(Must(Base64Decode("-_8")), "\xFB\xFF");
  EXPECT_EQ(Must(Base64Decode("+/8=")), "\xFB\xFF");
}

TEST(Base64, RefusesAnythingElse) {
  for (const char* text : {"Z", "Zg=", "Z===", "====", "Zg==Zg==", "Zm 9", "Zm9\xFF"}) {
    EXPECT_THAT(Base64Decode(text), FailsWith(Code::kInvalidArgument, "base64")) << text;
  }
}

// Three bytes at a time never reach the vector code, so this compares the two ways.
TEST(Base64, EncodesAlikeInOnePieceOrMany) {
  EXPECT_TRUE(rc::check([] {
    const auto bytes = *rc::gen::scale(
        5, rc::gen::container<std::string>(rc::gen::resize(100, rc::gen::arbitrary<char>())));
    std::string in_pieces;
    for (size_t i = 0; i < bytes.size(); i += 3) AppendBase64(in_pieces, bytes.substr(i, 3));
    RC_ASSERT(Base64Encode(bytes) == in_pieces);
    RC_ASSERT(in_pieces.size() == Base64Size(bytes.size()));
    RC_ASSERT(Must(Base64Decode(in_pieces)) == bytes);
  }));
}

}  // namespace
}  // namespace berth
