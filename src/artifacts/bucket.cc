#include "artifacts/bucket.h"

#include "artifacts/compression.h"
#include "artifacts/s3.h"
#include "base/defer.h"
#include "base/log.h"
#include "base/random.h"

namespace berth::artifacts {
namespace {

constexpr size_t kTransfersAtOnce = 6;  // Each way.
constexpr int kPartsOfOneSize = 2500;   // An object may have four times as many.
constexpr auto kSweepAge = 1h;
constexpr const char* kMarker = "install";
constexpr std::string_view kHasBucket = "has a bucket";  // A setting.

// Runs them side by side, to their ends.
Task<Result<>> Both(Task<Result<>> first, Task<Result<>> second) {
  Result<> outcome;
  int running = 2;
  const auto run = [&](Task<Result<>> task) -> Task<> {
    const Result<> result = co_await std::move(task);
    if (outcome) outcome = result;
    if (--running > 0) co_await Forever();
  };
  co_await Race(run(std::move(first)), run(std::move(second)));
  co_return outcome;
}

Task<> AbortUpload(std::shared_ptr<S3> s3, std::string key, std::string upload) {
  std::ignore = co_await s3->Call({"DELETE", key, upload, {}, {}, {404}});
}

}  // namespace

Result<std::shared_ptr<Bucket>> Bucket::Open(const Executor& executor,
                                             const BucketSettings& settings,
                                             records::Records& records, egress::Settings egress,
                                             tls::Trust trust) {
  if (settings.url.empty()) return nullptr;
  auto s3 = TRY(S3::Open(settings, std::move(egress), std::move(trust)));
  return std::make_shared<Bucket>(executor, std::move(s3), records, settings.cache_mib << 20);
}

Task<Result<>> Bucket::Probe(BucketSettings settings, egress::Settings egress, tls::Trust trust) {
  const auto s3 = CO_TRY(S3::Open(settings, std::move(egress), std::move(trust)));
  CO_TRY(co_await s3->Call({"GET", kMarker, "", {}, {}, {404}}));
  co_return Ok();
}

Bucket::Bucket(const Executor& executor, std::shared_ptr<S3> s3, records::Records& records,
               int64_t cache_bytes)
    : s3_(std::move(s3)),
      records_(records),
      cache_bytes_(cache_bytes),
      puts_(executor, kTransfersAtOnce),
      gets_(executor, kTransfersAtOnce),
      aborts_(executor) {}

// Each id has a setting of its own, so nodes that start together agree whichever of them wins.
Task<Result<>> Bucket::Claim() {
  const auto setting = [](std::string_view id) { return fmt::format("bucket {}", Trim(id)); };
  // Before the marker, which another node writes before this.
  const bool has_one = !CO_TRY(records_.Setting(kHasBucket)).empty();
  http::Response marker = CO_TRY(co_await s3_->Call({"GET", kMarker, "", {}, {}, {404}}));
  if (marker.status == 404 && has_one) {
    co_return Fail(Code::kConflict,
                   "these records have their files in another bucket or prefix; give that as "
                   "--bucket, or copy all of it here first");
  }
  if (marker.status == 404) {
    const std::string id = RandomId(20);
    CO_TRY(records_.SetSetting(setting(id), "claimed"));
    CO_TRY(co_await records_.Sync());
    CO_TRY(co_await s3_->Call({"PUT", kMarker, "", {{"If-None-Match", "*"}}, id, {412}}));
    marker = CO_TRY(co_await s3_->Call({"GET", kMarker}));
  }
  claim_.clear();
  if (!IsWord(Trim(marker.body), "") || CO_TRY(records_.Setting(setting(marker.body))).empty()) {
    co_return Fail(
        Code::kConflict,
        "the bucket belongs to another install of Berth; check --database and --data-dir, "
        "give --bucket a prefix of its own, or if that install is gone for good, delete the object "
        "'{}{}'",
        s3_->prefix(), kMarker);
  }
  if (!has_one) CO_TRY(records_.SetSetting(kHasBucket, "yes"));
  claim_ = setting(marker.body);
  co_return Ok();
}

Task<Result<>> Bucket::EnsureClaimed() { co_return claim_.empty() ? co_await Claim() : Ok(); }

Task<Result<>> Bucket::Disown(records::Records& copy) {
  CO_TRY(co_await EnsureClaimed());
  CO_TRY(copy.SetSetting(kHasBucket, ""));
  co_return copy.SetSetting(claim_, "");
}

Task<Result<bool>> Bucket::Has(std::string key) {
  co_return CO_TRY(co_await s3_->Call({"HEAD", key, "", {}, {}, {404}})).status != 404;
}

Task<Result<>> Bucket::Put(std::string key, int source, std::function<Task<Result<>>()> confirm) {
  CO_TRY(co_await EnsureClaimed());
  const auto turn = CO_TRY(co_await s3_->Queue(puts_));
  Compressor compressor(source);
  std::string next;
  int number = 0;
  const auto compress = [&]() -> Task<Result<>> {
    if (compressor.done()) co_return Ok();
    next = CO_TRY(co_await compressor.Take(kPartBytes << (number / kPartsOfOneSize)));
    co_return compressor.done() && confirm ? co_await confirm() : Ok();
  };
  CO_TRY(co_await compress());
  if (compressor.done()) {
    CO_TRY(co_await s3_->Call({"PUT", key, "", {}, next}));
    co_return Ok();
  }

  const http::Response begun = CO_TRY(co_await s3_->Call({"POST", key, "uploads="}));
  const std::string upload = "uploadId=" + http::QueryEscape(Element(begun.body, "UploadId"));
  Defer abort([&] { aborts_.Spawn(AbortUpload(s3_, key, upload)); });
  std::string parts;
  const auto send = [&](std::string part) -> Task<Result<>> {
    const std::string query = fmt::format("partNumber={}&{}", number, upload);
    const http::Response reply = CO_TRY(co_await s3_->Call({"PUT", key, query, {}, part}));
    parts += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number,
                         reply.headers.Get("ETag"));
    co_return Ok();
  };
  while (!next.empty()) {
    ++number;
    CO_TRY(co_await Both(send(std::exchange(next, {})), compress()));
  }
  parts = "<CompleteMultipartUpload>" + parts + "</CompleteMultipartUpload>";
  CO_TRY(co_await s3_->Call({"POST", key, upload, {}, parts}));
  abort.Disarm();
  co_return Ok();
}

Task<Result<>> Bucket::Get(std::string key, int sink, int64_t limit) {
  const auto turn = CO_TRY(co_await s3_->Queue(gets_));
  Decompressor decompressor(sink, limit);
  std::string next;
  uint64_t at = 0;
  uint64_t size = 1;
  const auto receive = [&]() -> Task<Result<>> {
    if (at >= size) co_return Ok();
    const std::string range = fmt::format("bytes={}-{}", at, at + kPartBytes - 1);
    http::Response reply =
        CO_TRY(co_await s3_->Call({"GET", key, "", {{"Range", range}}, {}, {404, 416}}));
    if (reply.status == 404) co_return Fail(Code::kNotFound, "it is missing");
    if (reply.status != 416) next = std::move(reply.body);
    at += next.size();
    size = ParseNumber<uint64_t>(Cut(reply.headers.Get("Content-Range"), '/').second).value_or(at);
    co_return Ok();
  };
  CO_TRY(co_await receive());
  while (!next.empty()) {
    const std::string part = std::exchange(next, {});
    CO_TRY(co_await Both(receive(), decompressor.Give(part)));
  }
  co_return decompressor.Finish();
}

Task<Result<>> Bucket::Delete(std::string key) {
  CO_TRY(co_await EnsureClaimed());
  CO_TRY(co_await s3_->Call({"DELETE", key, "", {}, {}, {404}}));
  co_return Ok();
}

Task<Result<>> Bucket::Sweep(std::string folder,
                             std::function<Result<bool>(const std::string&)> needed) {
  const std::set<std::string> before = std::exchange(unneeded_[folder], {});
  CO_TRY(co_await Claim());
  const std::string prefix = s3_->prefix() + folder;
  std::set<std::string> unneeded;
  std::string token;
  do {
    std::string query = "list-type=2&delimiter=%2F&prefix=" + http::QueryEscape(prefix);
    if (!token.empty()) query += "&continuation-token=" + http::QueryEscape(token);
    const http::Response page = CO_TRY(co_await s3_->Call({"GET", "", query}));
    for (const std::string_view entry : Elements(page.body, "Contents")) {
      const std::string_view key = Element(entry, "Key");
      const std::string name(key.starts_with(prefix) ? key.substr(prefix.size()) : "");
      if (!IsWord(name, "-") || CO_TRY(needed(name))) continue;
      const Time written = ParseTime(Element(entry, "LastModified")).value_or(Now());
      if (before.contains(name) && written < Now() - kSweepAge) {
        CO_TRY(co_await Delete(folder + name));
      } else {
        unneeded.insert(name);
      }
    }
    token = Element(page.body, "NextContinuationToken");
  } while (!token.empty());
  unneeded_[folder] = std::move(unneeded);
  co_return Ok();
}

}  // namespace berth::artifacts
