#include "secrets/secret.h"

#include "support/testing.h"

namespace berth::secrets {
namespace {

const Binding kBinding{{"*.a.test"}, {"get"}, {"/repos/acme"}};

TEST(Binding, AdmitsOnlyItsHostsMethodsAndWholeSegments) {
  for (const char* target : {"/repos/acme", "/repos/acme/x?p=../..", "/repos/acme/@s%2fpkg",
                             "/repos/acme/a..b", "/repos/acme/100%25"}) {
    EXPECT_TRUE(kBinding.Admits("x.a.test", {"GET", target})) << target;
  }
  EXPECT_FALSE(kBinding.Admits("x.b.test", {"GET", "/repos/acme"}));
  EXPECT_FALSE(kBinding.Admits("x.a.test", {"DELETE", "/repos/acme"}));
  EXPECT_FALSE(kBinding.Admits("x.a.test", {"GET", "/repos/acme-evil"}));
}

TEST(Binding, NoSpellingClimbsOutOrChangesTheMethod) {
  for (const char* rest :
       {"/../x", "/%2e%2E/x", "/..%2fx", "/%252e%252e/x", "/..;/x", "/a\\..\\..\\x", "/..%00/x",
        "/%25zz/%252e%252e/x", "/%zz", "?_method=DELETE"}) {
    EXPECT_FALSE(kBinding.Admits("x.a.test", {"GET", std::string("/repos/acme") + rest})) << rest;
  }
  EXPECT_FALSE(
      kBinding.Admits("x.a.test", {"GET", "/repos/acme", {{"X-HTTP-Method-Override", "DELETE"}}}));
}

TEST(Secret, WhatAFileOrAPasteAddsToAValueIsDropped) {
  EXPECT_EQ(Must(Secret::Parse({{"value", "\uFEFF a b\u00A0\r\n"}})).value, "a b");
  EXPECT_THAT(Secret::Parse({{"value", "\n"}}), FailsWith(Code::kInvalidArgument, "empty"));
}

TEST(Secret, AMistakeNeverLeavesItUnbound) {
  for (const auto& [field, value] : json::object{{"host", json::array{"a.test"}},
                                                 {"hosts", json::array()},
                                                 {"methods", "GET"},
                                                 {"pathPrefixes", json::array{"repos"}},
                                                 {"type", "bearer"}}) {
    EXPECT_THAT(Secret::Parse({{"value", "x"}, {field, value}}),
                FailsWith(Code::kInvalidArgument, std::string(field)));
  }
}

}  // namespace
}  // namespace berth::secrets
