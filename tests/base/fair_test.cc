#include "base/fair.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <list>
#include <map>
#include <memory>

namespace berth {
namespace {

struct Waiter {
  Place place;
  int number = 0;
};

RC_GTEST_PROP(JoinFairly, KeepsEachOwnersOrderAndLetsNoOwnerGoTwiceBeforeANewcomer, ()) {
  std::list<std::shared_ptr<Waiter>> queue;
  std::map<std::string, int> last_served;
  int number = 0;
  for (const char move :
       *rc::gen::container<std::string>(rc::gen::elementOf(std::string("aaaabc--")))) {
    if (move == '-') {
      if (queue.empty()) continue;
      RC_ASSERT(std::exchange(last_served[queue.front()->place.owner], queue.front()->number) <
                queue.front()->number);
      queue.pop_front();
      continue;
    }
    const auto newcomer = std::make_shared<Waiter>(Place{std::string(1, move)}, ++number);
    if (JoinFairly(queue, newcomer) > 1) continue;
    std::map<std::string, int> ahead;
    for (auto other = queue.begin(); *other != newcomer; ++other)
      RC_ASSERT(++ahead[(*other)->place.owner] == 1);
  }
}

}  // namespace
}  // namespace berth
