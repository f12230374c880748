#pragma once

#include <poll.h>

#include "base/async.h"

namespace berth {

inline bool IsReadable(int fd) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return poll(&watched, 1, 0) > 0;
}

// Asio's own wait can end early, on an event that was meant for a descriptor closed since. Use this
// wherever no read follows that would find that out. False if it was cancelled or closed.
template <class Io>
Task<bool> WaitUntilReadable(Io& io) {
  do {
    if (std::get<0>(co_await io.async_wait(Io::wait_read, kAwait))) co_return false;
  } while (!IsReadable(io.native_handle()));
  co_return true;
}

}  // namespace berth
