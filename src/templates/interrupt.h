#pragma once

#include "base/async.h"

namespace berth::templates {

// Stops long work that has parts which must not be cancelled, such as launches.
class Interrupt {
 public:
  explicit Interrupt(const Executor& executor) : raised_(executor) {}

  // The first reason stays.
  void Raise(std::string reason) {
    if (reason_.empty()) reason_ = std::move(reason);
    raised_.NotifyAll();
  }
  Result<> Check() const { return reason_.empty() ? Ok() : Fail(Code::kCanceled, "{}", reason_); }
  Task<> Wait() {
    while (reason_.empty()) co_await raised_.Wait();
  }
  // Cancels `task` if it is raised meanwhile.
  template <class T>
  Task<Result<T>> Guard(Task<Result<T>> task) {
    std::optional<Result<T>> result;
    co_await Race(StoreIn(result, std::move(task)), Wait());
    CO_TRY(Check());
    co_return std::move(*result);
  }

 private:
  std::string reason_;
  Signal raised_;
};

}  // namespace berth::templates
