#pragma once

#include "base/result.h"

namespace berth::guest {

// Gives a failed system call the code that its errno deserves. Other errors pass unchanged.
Error Classify(Error error);

}  // namespace berth::guest
