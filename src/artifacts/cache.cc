#include "artifacts/cache.h"

#include <sys/socket.h>

#include "artifacts/bucket.h"
#include "base/defer.h"
#include "base/log.h"
#include "base/readable.h"

namespace berth::artifacts {
namespace {

using slot::Verb;

const std::string kBucketFolder = "artifacts/";

Task<Result<>> OutcomeOf(slot::Message& transfer) {
  Descriptor socket(co_await asio::this_coro::executor,
                    transfer.descriptors.at(slot::kOutcome).Release());
  if (!co_await WaitUntilReadable(socket)) co_return Fail(Code::kCanceled, "it was cancelled");
  CO_TRY(slot::ReceiveReply(socket.native_handle()));
  co_return Ok();
}

}  // namespace

Task<Result<>> Cache::Publish(std::string name) {
  return Share(uploads_, &Cache::Upload, std::move(name));
}

Task<Result<>> Cache::Fetch(std::string name) {
  return Share(downloads_, &Cache::Download, std::move(name));
}

void Cache::PublishSoon(std::string name) {
  tasks_.Spawn([](Task<Result<>> task) -> Task<> {
    LogFailure(co_await std::move(task));
  }(Publish(std::move(name))));
}

Task<Result<>> Cache::Share(Transfers& transfers, Work work, std::string name) {
  const auto [entry, is_new] =
      transfers.try_emplace(name, std::make_shared<std::optional<Result<>>>());
  const auto outcome = entry->second;
  if (is_new) tasks_.Spawn(Carry(transfers, work, store_.Keep({.image = name})));
  while (!*outcome) co_await settled_.Wait();
  co_return **outcome;
}

Task<> Cache::Carry(Transfers& transfers, Work work, Snapshot held) {
  const std::string& name = held.shape.image;
  Result<> outcome = Fail(Code::kInternal, "the transfer of {} broke off", name);
  const Defer settle([&] {
    *transfers.extract(name).mapped() = outcome;
    settled_.NotifyAll();
  });
  while (evicting_ == name) co_await settled_.Wait();
  outcome = co_await (this->*work)(name);
}

// The bucket is asked each time, since another node may have swept an image that nothing used.
Task<Result<>> Cache::Upload(std::string name) {
  if (CO_TRY(co_await bucket_.Has(kBucketFolder + name))) co_return Ok();
  slot::Message transfer =
      CO_TRY(co_await store_.helper_.Call({.verb = Verb::kExport, .artifact = slot::Name(name)}));
  co_return co_await bucket_.Put(kBucketFolder + name, transfer.descriptors.at(slot::kStream).get(),
                                 [&] { return OutcomeOf(transfer); });
}

Task<Result<>> Cache::Download(std::string name) {
  slot::Message transfer =
      CO_TRY(co_await store_.helper_.Call({.verb = Verb::kImport, .artifact = slot::Name(name)}));
  if (transfer.descriptors.empty()) co_return Ok();
  UniqueFd& stream = transfer.descriptors.at(slot::kStream);
  Result<> got = co_await bucket_.Get(kBucketFolder + name, stream.get());
  stream = UniqueFd();
  const int control = transfer.descriptors.at(slot::kOutcome).get();
  if (got) got = slot::Send(control, "whole", {});
  shutdown(control, SHUT_WR);
  const Result<> kept = co_await OutcomeOf(transfer);
  if (got || got.error().error_number == EPIPE) got = kept;
  if (got || (got.error().code != Code::kConflict && got.error().code != Code::kNotFound))
    co_return got;
  LogError("cannot fetch {} from the bucket: {}", name, got.error().message);
  co_return Fail(Code::kConflict, "the {} is damaged in the bucket: {}", Cut(name, '-').first,
                 got.error().message);
}

void Cache::TrimSoon() {
  trim_wanted_ = true;
  if (std::exchange(trimming_, true)) return;
  tasks_.Spawn([](Cache* self) -> Task<> {
    while (self->trim_wanted_) {
      co_await Sleep(1s);
      self->trim_wanted_ = false;
      LogFailure(co_await self->Trim());
    }
    self->trimming_ = false;
  }(this));
}

Task<Result<>> Cache::Trim() {
  const auto lines = CO_TRY(co_await store_.List(Verb::kListCached));
  std::vector<std::pair<std::string, int64_t>> copies;
  int64_t total = 0;
  for (const std::string_view line : lines) {
    const auto [name, bytes] = Cut(line, ' ');
    total += copies.emplace_back(name, ParseNumber<int64_t>(bytes).value_or(0)).second;
  }
  for (const auto& [name, bytes] : copies) {
    if (total <= bucket_.cache_bytes()) break;
    if (store_.holds_.contains(name) || !CO_TRY(co_await bucket_.Has(kBucketFolder + name)) ||
        store_.holds_.contains(name)) {
      continue;
    }
    evicting_ = name;
    auto evicted =
        co_await store_.helper_.Call({.verb = Verb::kEvict, .artifact = slot::Name(name)});
    evicting_.clear();
    settled_.NotifyAll();
    if (CO_TRY(std::move(evicted)).bytes.empty()) total -= bytes;
  }
  co_return Ok();
}

Task<Result<>> Cache::Delete(std::string name) { return bucket_.Delete(kBucketFolder + name); }

Task<Result<>> Cache::Sweep(const std::set<std::string_view>& in_use) {
  TrimSoon();
  return bucket_.Sweep(kBucketFolder, [this, &in_use](const std::string& name) -> Result<bool> {
    if (in_use.contains(name) || store_.holds_.contains(name)) return true;
    return store_.records_.RefersTo(name);
  });
}

}  // namespace berth::artifacts
