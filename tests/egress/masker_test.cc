#include "egress/masker.h"

#include "support/pieces.h"
#include "support/testing.h"

namespace berth::egress {
namespace {

using namespace std::string_literals;

Masker For(std::initializer_list<std::string_view> secrets) {
  Masker masker;
  for (const auto secret : secrets) masker.Add(secret);
  return masker;
}

TEST(Masker, OverlappingSecretsAreCoveredHoweverTheStreamIsCut) {
  EXPECT_TRUE(rc::check([] {
    const std::string text = *rc::gen::container<std::string>(rc::gen::element('a', 'b'));
    std::string expected = text;
    for (size_t at = 0; at < text.size(); ++at) {
      for (const std::string_view secret : {"ababa", "aabbab"}) {
        if (std::string_view(text).substr(at).starts_with(secret))
          expected.replace(at, secret.size(), secret.size(), '*');
      }
    }
    Masker masker = For({"ababa", "aabbab"});
    std::string output;
    for (const auto piece : RandomPieces(text)) output += masker.Mask(piece, /*last=*/false);
    RC_ASSERT(output.append(masker.Mask({}, /*last=*/true)) == expected);
  }));
}

TEST(Masker, HoldsBackOnlyWhatMayStartASecret) {
  Masker masker = For({"sk-12345"});
  EXPECT_EQ(masker.Mask("data: s\n\n", false), "data: s\n\n");
  EXPECT_EQ(masker.Mask("data: sk-", false), "data: ");
  EXPECT_EQ(masker.Mask("9", false), "sk-9");
}

TEST(Masker, KnowsUrlAndJsonSpellings) {
  EXPECT_EQ(For({"a/b\"c+"}).MaskWhole(R"(a%2Fb%22c%2B a/b\"c+ a\/b\"c+)"),
            "************ ******* ********");
}

TEST(WebSocketMasker, ASecretAcrossFragmentsIsCoveredAndEachMessageLeavesWhole) {
  const std::string frames =
      "\x01\x05xxsec\x89\x06secret\x80\x04rets\x82\x00\x82\x7e\x01\x00"s + std::string(256, 's');
  EXPECT_TRUE(rc::check([&] {
    WebSocketMasker masker(For({"secret"}));
    std::string output;
    for (const auto piece : RandomPieces(frames)) output += Must(masker.Mask(piece));
    std::vector<std::string> messages;
    std::string message;
    for (size_t at = 0; at < output.size();) {
      const uint8_t first = output[at];
      const bool wide = output[at + 1] == 126;
      const size_t size =
          wide ? static_cast<uint8_t>(output[at + 2]) * 256 + static_cast<uint8_t>(output[at + 3])
               : output[at + 1];
      at += wide ? 4 : 2;
      const std::string part =
          ((first & 15) != 0 ? fmt::format("{}:", first & 15) : "") + output.substr(at, size);
      at += size;
      if (first == 0x89) {
        messages.push_back(part);
      } else if (message += part; first >= 0x80) {
        messages.push_back(std::exchange(message, {}));
      }
    }
    RC_ASSERT(messages ==
              (std::vector{"9:******"s, "1:xx******s"s, "2:"s, "2:" + std::string(256, 's')}));
  }));
}

TEST(WebSocketMasker, RefusesACompressedFrame) {
  EXPECT_THAT(WebSocketMasker(For({"secret"})).Mask("\xc1\x01x"),
              FailsWith(Code::kBadGateway, "compressed"));
}

}  // namespace
}  // namespace berth::egress
