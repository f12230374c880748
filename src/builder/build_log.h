// One build's log, which clients read as it grows.
#pragma once

#include <deque>

#include "records/history.h"

namespace berth::builder {

// Clients count its entries, so none is ever dropped. Past a limit, output is left out instead.
class BuildLog {
 public:
  BuildLog(records::History& history, std::string build_id)
      : history_(history), build_id_(std::move(build_id)) {}

  // `level` is "info", "warn" or "error". It also begins a new tail.
  void Say(std::string_view level, std::string_view text);
  // Takes what a program prints, in any pieces.
  void Print(std::string_view bytes);
  // The last lines of that, each after a line break.
  std::string Tail();

 private:
  void EndLine();

  records::History& history_;
  std::string build_id_;
  std::string line_;
  bool returned_ = false;  // The last byte was a carriage return.
  std::deque<std::string> tail_;
  int64_t printed_ = 0;
};

}  // namespace berth::builder
