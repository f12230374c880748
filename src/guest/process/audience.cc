#include "guest/process/audience.h"

#include <algorithm>

namespace berth::guest {
namespace {

// A reader with less than this waiting is ready for more.
constexpr size_t kWindowBytes = 64 * 1024;

}  // namespace

void Audience::Add(std::shared_ptr<Feed> feed) {
  std::erase_if(feeds_, [](const auto& other) { return !other->IsOpen(); });
  feed->Observe([this] { progress_.NotifyAll(); });
  feeds_.push_back(std::move(feed));
  progress_.NotifyAll();
}

Task<> Audience::WaitForRoom() {
  while (true) {
    std::erase_if(feeds_, [](const auto& feed) { return !feed->IsOpen(); });
    if (feeds_.empty()) co_return;
    const auto [fastest, slowest] = std::ranges::minmax(feeds_, {}, &Feed::backlog_bytes);
    const Clock::duration patience = slowest->last_progress() + kPatience - Clock::now();
    if (fastest->backlog_bytes() >= kWindowBytes) {
      co_await progress_.Wait();
    } else if (slowest->backlog_bytes() < kMaxLagBytes) {
      co_return;
    } else if (patience > 0s) {
      co_await progress_.WaitFor(patience);
    } else {
      slowest->Close(Fail(Code::kResourceExhausted,
                          "this reader stalled {} MiB behind another, and missed later output",
                          kMaxLagBytes >> 20));
    }
  }
}

bool Audience::Listening() const { return std::ranges::any_of(feeds_, &Feed::IsOpen); }

void Audience::Send(std::string frame) {
  if (feeds_.empty()) return;
  for (size_t i = 1; i < feeds_.size(); ++i) feeds_[i]->Push(frame);
  feeds_.front()->Push(std::move(frame));
}

void Audience::Dismiss(const Result<>& outcome) {
  for (const auto& feed : std::exchange(feeds_, {})) feed->Close(outcome);
}

}  // namespace berth::guest
