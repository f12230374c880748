#include "guest/process/input.h"

#include <boost/asio/write.hpp>

#include "base/defer.h"

namespace berth::guest {

Task<Result<>> Input::Write(std::string bytes) {
  while (busy_) co_await released_.Wait();
  if (!descriptor_.is_open()) co_return Fail(Code::kInternal, "stdin is not enabled, or closed");
  busy_ = true;
  const Defer release([this] {
    busy_ = false;
    released_.NotifyAll();
  });
  const auto [error, size] = co_await asio::async_write(descriptor_, asio::buffer(bytes), kAwait);
  if (error) {
    co_return Fail(Code::kInternal, "the process closed its input after {} of {} bytes", size,
                   bytes.size());
  }
  co_return Ok();
}

Task<Result<>> Input::Close() {
  while (busy_) co_await released_.Wait();
  descriptor_.close();
  co_return Ok();
}

}  // namespace berth::guest
