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
inline const fs::path kAssetFolder = kHostFolder / "assets";

struct Slot {
  uint32_t number;
  uid_t uid;  // And gid.
  fs::path folder;
  Cgroup cgroup;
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

// Puts a file among the assets, so that a rebuild cannot change it under running sandboxes.
// Images are replaced whole by their builder, so a hard link is enough for them.
Result<> PinAsset(const fs::path& source, const fs::path& name);

}  // namespace berth::helper
