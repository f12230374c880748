#include "fleet/window.h"

#include <algorithm>

namespace berth::fleet {

using records::SandboxRecord;

std::vector<const SandboxRecord*> Window::Select(
    std::vector<const SandboxRecord*> sandboxes) const {
  using Key = std::pair<Time, std::string_view>;
  const auto before = [&](Key left, Key right) { return ascending ? left < right : right < left; };
  std::erase_if(sandboxes, [&](const SandboxRecord* sandbox) {
    return (after && !before(*after, PositionOf(sandbox))) || !admits(*sandbox);
  });
  const auto end = sandboxes.begin() + std::min(limit, sandboxes.size());
  std::ranges::partial_sort(sandboxes, end, before, PositionOf);
  sandboxes.erase(end, sandboxes.end());
  return sandboxes;
}

}  // namespace berth::fleet
