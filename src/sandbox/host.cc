#include "sandbox/host.h"

#include "base/log.h"

namespace berth::sandbox {

Result<> Host::CheckResize(const Snapshot& snapshot, slot::Size size) {
  if (size == snapshot.shape.size || !snapshot.saved.has_memory || launcher.engine().resizes()) {
    return {};
  }
  return Fail(Code::kInvalidArgument,
              "this server's engine restores memory only at the size it was saved with; keep that "
              "size, or start from the disk alone");
}

Task<Result<std::shared_ptr<Guest>>> Host::Launch(Snapshot snapshot,
                                                  records::SandboxRecord record) {
  snapshot.shape.size = record.shape.size;
  auto guest = co_await pool.Launch(record.tenant, snapshot);
  if (!guest) {
    LogError("sandbox {}: cannot start from {}: {}", record.id, snapshot.saved.artifact,
             guest.error().message);
    const Error error = NoticeFullDisk(guest.error());
    if (error.code == Code::kDiskFull) co_return Failure(error);
    co_return Fail(Code::kUnavailable,
                   "the engine could not {} the snapshot, which is unchanged; the server's log has "
                   "the cause",
                   snapshot.saved.has_memory ? "restore the memory of" : "boot the disk of");
  }
  CO_TRY(co_await Bind(**guest, record, snapshot.saved.has_memory));
  co_return guest;
}

Result<std::unique_ptr<egress::Gateway>> Host::OpenGateway(Guest& guest, egress::Context context) {
  return std::make_unique<egress::Gateway>(executor, std::move(context),
                                           TRY(guest.machine().Trap(slot::kTcpTrap)),
                                           TRY(guest.machine().Trap(slot::kDnsTrap)));
}

Task<Result<>> Host::Bind(Guest& guest, const records::SandboxRecord& record, bool restored) {
  StringMap envs = record.envs;
  envs.insert({{"E2B_SANDBOX", "true"},
               {"E2B_SANDBOX_ID", record.id},
               {"E2B_TEMPLATE_ID", record.template_id}});
  return guest.Init(record.runtime, std::move(envs), restored);
}

}  // namespace berth::sandbox
