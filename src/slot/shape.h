// What a slot is made from.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

namespace berth::slot {

struct Size {
  bool Covers(const Size& other) const {
    return vcpus >= other.vcpus && memory_mib >= other.memory_mib && disk_mib >= other.disk_mib;
  }
  auto operator<=>(const Size&) const = default;

  uint32_t vcpus = 0;
  uint32_t memory_mib = 0;
  uint32_t disk_mib = 0;
};

inline constexpr Size kSmallest{.vcpus = 1, .memory_mib = 128, .disk_mib = 16};
inline constexpr Size kLargest{.vcpus = 32, .memory_mib = 256 * 1024, .disk_mib = 4096 * 1024};

struct Shape {
  bool operator==(const Shape&) const = default;

  // The names of two artifacts.
  std::string kit;
  std::string image;
  Size size;
};

}  // namespace berth::slot
