#include "server/maintenance.h"

#include "artifacts/bucket.h"
#include "server/startup.h"
#include "server/surroundings.h"

namespace berth::server {
namespace {

Result<DataFolder> LockExisting(const fs::path& folder) {
  TRY(RequireRoot());
  if (fs::exists(folder / "lock")) return DataFolder::Lock(folder);
  return Fail(Code::kNotFound, "{} is not a Berth data folder", folder.native());
}

Task<Result<>> MigrateWith(const Settings& settings, const DataFolder& folder,
                           engine::HelperClient& helper) {
  const Executor executor = co_await asio::this_coro::executor;
  const egress::Settings egress = CO_TRY(ReadEgress(settings));
  const tls::Trust trust = CO_TRY(ReadTrust(settings));
  const SharedRecords destination = CO_TRY(SharedRecords::Read(settings, trust));
  records::Records records = CO_TRY(co_await Settle(folder, helper));
  if (!CO_TRY(records.Setting(kMigratedSetting)).empty())
    co_return Fail(Code::kConflict, "this data folder has been moved already");
  const auto live = CO_TRY(records.LiveSandboxes());
  if (std::ranges::contains(live, records::State::kRunning, &records::SandboxRecord::state))
    co_return Fail(
        Code::kConflict,
        "some sandboxes still run; start the server, and stop it with SIGPWR to pause them");
  records::Records shared = CO_TRY(destination.Connect());
  if (!CO_TRY(shared.tenants().KeysOf(records::kFirstTenant)).empty())
    co_return Fail(Code::kConflict, "the database is in use already; give an empty one");

  CO_TRY(templates::DropRemakable(records.templates()));
  const auto bucket =
      CO_TRY(artifacts::Bucket::Open(executor, settings.bucket, records, egress, trust));
  artifacts::Store store(executor, helper, records, bucket);
  CO_TRY(co_await bucket->Claim());
  CO_TRY(co_await store.PublishAll());
  builder::Uploads uploads(executor, "/uploads", records, bucket.get(),
                           settings.builds.max_image_bytes());
  CO_TRY(co_await uploads.PublishAll());
  co_await store.Drain();
  CO_TRY(records.CopyInto(shared));
  CO_TRY(co_await shared.Sync());
  CO_TRY(records.SetSetting(kMigratedSetting, FormatTime(Now())));
  CO_TRY(co_await records.Sync());
  fmt::print(
      "Moved everything, with {} sandboxes. Give each node this folder's master.key, and the API "
      "key in its env.\n",
      live.size());
  co_return Ok();
}

Task<Result<>> PruneWith(const DataFolder& folder, engine::HelperClient& helper) {
  auto records = co_await Settle(folder, helper);
  // Even if the records are damaged, the slots can go.
  engine::Slots slots(co_await asio::this_coro::executor, helper);
  CO_TRY(co_await slots.Adopt({}));
  if (!co_await slots.Drain()) co_return Fail(Code::kInternal, "some slots could not be removed");
  if (!records) co_return Failure(records.error());
  artifacts::Store store(co_await asio::this_coro::executor, helper, *records);
  sandbox::Catalog catalog(*records, store);
  const auto live = CO_TRY(records->LiveSandboxes());
  const auto end = [&](const records::SandboxRecord& record) -> Result<> {
    TRY(records->PutSandbox(sandbox::Ended(record, sandbox::kKilled)));
    return catalog.Thin(record.id, 0);
  };
  Result<> ended;
  for (const auto& record : live) ended = ended ? end(record) : ended;
  co_await store.Drain();
  CO_TRY(ended);
  CO_TRY(templates::DropRemakable(records->templates()));
  CO_TRY(co_await store.Sweep());
  // Once moved, these records are only an old copy of the cluster's.
  const bool moved = !CO_TRY(records->Setting(kMigratedSetting)).empty();
  fmt::print("Ended {} sandboxes.\n", moved ? 0 : live.size());
  if (CO_TRY(records->ArtifactsInUse()).empty()) {
    CO_TRY(records->SetSetting(kEngineSetting, ""));  // Nothing of that engine is left.
  } else {
    fmt::print("Snapshots and templates are kept, in the data folder.\n");
  }
  co_return Ok();
}

}  // namespace

Result<> Migrate(const Settings& settings) {
  if (settings.cluster.database.empty())
    return Fail(Code::kInvalidArgument, "give --database and --bucket");
  const DataFolder folder = TRY(LockExisting(settings.data_folder));
  auto helper = TRY(engine::HelperClient::Start(folder.path(), {}));
  return RunWith(helper, MigrateWith(settings, folder, helper));
}

Result<> Prune(const fs::path& data_folder) {
  const DataFolder folder = TRY(LockExisting(data_folder));
  auto helper = TRY(engine::HelperClient::Start(folder.path(), {}));
  return RunWith(helper, PruneWith(folder, helper));
}

}  // namespace berth::server
