#include "helper/erofs.h"

#include <fcntl.h>

#include "base/spawn.h"
#include "support/testing.h"

namespace berth::helper {
namespace {

TEST(Erofs, TheRealToolsUnpackAnImageOfAnySize) {
  for (const size_t size : {1, 4095, 4096, 4097, 3'000'001}) {
    const TempFolder folder;
    const fs::path image = folder.path() / "image", root = folder.path() / "root";
    const std::string content = std::string(size - 1, 'x') + 'y';
    Must(WriteFile(image, ImageOfProgram("program", content)));
    const UniqueFd null = Must(Open("/dev/null", O_RDWR));
    ASSERT_TRUE(Succeeds(
        Must(Spawn({.arguments = {"/usr/bin/fsck.erofs", "--extract=" + root.native(), image},
                    .descriptors = {null.get(), STDOUT_FILENO, STDERR_FILENO}}))));
    EXPECT_EQ(Must(ReadFile(root / "program")), content);
    EXPECT_EQ(fs::status(root / "program").permissions(), fs::perms(0755));
  }
}

}  // namespace
}  // namespace berth::helper
