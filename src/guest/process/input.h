#pragma once

#include <string>

#include "base/async.h"

namespace berth::guest {

// A process's stdin or terminal. Writers take turns, so that their bytes never mix.
class Input {
 public:
  explicit Input(Descriptor descriptor)
      : descriptor_(std::move(descriptor)), released_(descriptor_.get_executor()) {}

  // Returns once the pipe has taken all of it.
  Task<Result<>> Write(std::string bytes);
  // Lets the writes that have begun finish first.
  Task<Result<>> Close();
  // Fails them instead.
  void Abort() { descriptor_.close(); }

  int fd() { return descriptor_.native_handle(); }

 private:
  Descriptor descriptor_;
  bool busy_ = false;
  Signal released_;
};

}  // namespace berth::guest
