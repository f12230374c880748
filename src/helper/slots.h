#pragma once

#include "helper/recipe.h"

namespace berth::helper {

// Carries out a request about one slot. It blocks and changes the calling process's namespaces, so
// each call needs a worker process of its own.
Result<slot::Message> ServeSlotRequest(const Host& host, Recipe* recipe,
                                       const slot::Request& request);

}  // namespace berth::helper
