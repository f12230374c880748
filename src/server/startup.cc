#include "server/startup.h"

namespace berth::server {
namespace {

constexpr const char* kRecordsFile = "/records.db";

}  // namespace

Task<Result<records::Records>> Settle(const DataFolder& folder, engine::HelperClient& helper,
                                      const SharedRecords* shared) {
  const std::string uid = CO_TRY(co_await helper.Call({slot::Verb::kClaim})).bytes;
  CO_TRY(folder.Confine(ParseNumber<uid_t>(uid).value()));
  if (shared == nullptr) co_return records::Records::Open(kRecordsFile);
  // As a node, it would remove the files that only those records refer to.
  if (fs::exists(kRecordsFile)) {
    records::Records own = CO_TRY(records::Records::Open(kRecordsFile));
    if (CO_TRY(own.Setting(kMigratedSetting)).empty() &&
        !CO_TRY(own.tenants().KeysOf(records::kFirstTenant)).empty())
      co_return Fail(
          Code::kConflict,
          "the data folder is a single machine's; run 'berth migrate' first, or give a new one");
  }
  co_return shared->Connect();
}

Result<> RunWith(engine::HelperClient& helper, Task<Result<>> task) {
  // Never destroyed: the server's objects refer to it.
  auto* loop = new asio::io_context(/*concurrency_hint=*/1);
  std::optional<Result<>> outcome;
  Run(*loop, StoreIn(outcome, std::move(task)));
  helper.Stop();
  return *outcome;
}

}  // namespace berth::server
