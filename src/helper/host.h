// What one data folder holds on the host.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/fd.h"
#include "helper/cgroup.h"
#include "slot/protocol.h"

namespace berth::helper {

// Where the helper's mount namespace shows the data folder's `host` part. Engines reach their files
// through it, however long or private the real path is.
inline const fs::path kHostFolder = "/run/berth/host";
inline const fs::path kArtifactFolder = kHostFolder / "artifacts";

struct Slot {
  uint32_t number;
  uid_t uid;  // And gid.
  fs::path folder;
  Cgroup cgroup;

  // Links to the artifacts that it was made from.
  fs::path kit() const { return folder / "kit"; }
  fs::path image() const { return folder / "image"; }
  // The file behind the guest's writable disk, under a name that its engine cannot change.
  fs::path disk() const { return folder / "disk"; }
};

// A data folder claims a block of uids and a cgroup, which keep several servers on a machine apart.
// The claim outlasts the server for as long as it has slots.
class Host {
 public:
  // Waits for an earlier helper of the same folder to finish.
  static Result<Host> Claim(const fs::path& data_folder);
  // Gives the claim up, unless slots remain. Waits for workers first.
  Result<> Release();

  uid_t server_uid() const { return first_uid_; }
  const Cgroup& cgroup() const { return cgroup_; }
  Result<> Publish() const;

  std::vector<uint32_t> ListSlots() const;
  Result<Slot> SlotOf(uint32_t number) const;
  // Also waits for other workers on that slot, and holds it until this process exits.
  Result<Slot> LockSlot(uint32_t number) const;

 private:
  Host(fs::path data_folder, fs::path claim, uid_t first_uid, Cgroup cgroup, UniqueFd lock);

  fs::path data_folder_;
  fs::path claim_;
  uid_t first_uid_;
  Cgroup cgroup_;
  UniqueFd lock_;
};

// Whether the init system is taking the machine down.
bool HostIsShuttingDown();

}  // namespace berth::helper
