#include "helper/sparse.h"

#include <fcntl.h>
#include <rapidcheck.h>

#include "support/testing.h"

namespace berth::helper {
namespace {

TEST(Sparse, ACopyIsTheSameAndAChecksumSeesContentsAlone) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<uint16_t, std::string>>& writes) {
    constexpr off_t kSize = (1 << 20) + 999;
    const TempFolder folder;
    const auto create = [&](const char* name) {
      return Must(Open(folder.path() / name, O_RDWR | O_CREAT));
    };
    const auto checksum = [&](const char* name) { return Must(Checksum(folder.path() / name)); };
    const UniqueFd sparse = create("sparse");
    RC_ASSERT(ftruncate(sparse.get(), kSize) == 0);
    for (const auto& [at, text] : writes) {
      RC_ASSERT(pwrite(sparse.get(), text.data(), text.size(), at * 16L) >= 0);
    }
    std::string contents = Must(ReadFrom(sparse.get()));
    Must(CopyData(sparse.get(), create("copy").get()));
    RC_ASSERT(Must(ReadFile(folder.path() / "copy")) == contents);

    Must(WriteFile(folder.path() / "dense", contents));
    RC_ASSERT(checksum("dense") == checksum("sparse"));
    Must(WriteFile(folder.path() / "dense", contents.substr(0, kSize - 1)));
    RC_ASSERT(checksum("dense") != checksum("sparse"));
    contents[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, kSize))] ^= 1;
    Must(WriteFile(folder.path() / "dense", contents));
    RC_ASSERT(checksum("dense") != checksum("sparse"));
  }));
}

}  // namespace
}  // namespace berth::helper
