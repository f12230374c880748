#pragma once

#include <rapidcheck.h>

#include <string_view>
#include <vector>

namespace berth {

// Cuts `text` at random. Call it within a RapidCheck property.
inline std::vector<std::string_view> RandomPieces(std::string_view text) {
  const size_t longest = *rc::gen::element<size_t>(1, 3, 20, 500);
  std::vector<std::string_view> pieces;
  for (; !text.empty(); text.remove_prefix(pieces.back().size())) {
    pieces.push_back(text.substr(0, *rc::gen::inRange<size_t>(1, longest + 1)));
  }
  return pieces;
}

}  // namespace berth
