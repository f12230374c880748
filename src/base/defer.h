#pragma once

#include <utility>

namespace berth {

// Runs a function when the scope ends, also when cancellation unwinds a coroutine.
template <class Function>
class [[nodiscard]] Defer {
 public:
  explicit Defer(Function function) : function_(std::move(function)) {}
  Defer(const Defer&) = delete;
  ~Defer() {
    if (armed_) function_();
  }
  void Disarm() { armed_ = false; }

 private:
  Function function_;
  bool armed_ = true;
};

}  // namespace berth
