// Queues in which owners take turns, so that one with many requests cannot hold up the others.
#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <string>

namespace berth {

struct Place {
  std::string owner;
  uint64_t round = 0;
};

// Where a newcomer goes among those from `first` to `last`, which are in order of their rounds. It
// sets the newcomer's round: the one after its owner's latest, or else the present one.
template <class Iterator, class PlaceOf>
Iterator FairPosition(Iterator first, Iterator last, Place& newcomer, PlaceOf place_of) {
  if (first == last) return last;
  const auto back = std::make_reverse_iterator(last);
  const auto front = std::make_reverse_iterator(first);
  const auto own = std::find_if(
      back, front, [&](const auto& other) { return place_of(other).owner == newcomer.owner; });
  newcomer.round = own == front ? place_of(*first).round : place_of(*own).round + 1;
  return std::find_if(back, front,
                      [&](const auto& other) { return place_of(other).round <= newcomer.round; })
      .base();
}

// For a list of pointers to what has a `place`. Returns how many of that owner's it now holds.
template <class List>
size_t JoinFairly(List& queue, typename List::value_type newcomer) {
  const auto place_of = [](const auto& waiter) -> const Place& { return waiter->place; };
  queue.insert(FairPosition(queue.begin(), queue.end(), newcomer->place, place_of), newcomer);
  return std::ranges::count_if(
      queue, [&](const auto& other) { return other->place.owner == newcomer->place.owner; });
}

}  // namespace berth
