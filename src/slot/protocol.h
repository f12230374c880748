// What the server may ask of berth-helper.
//
// A slot is one sandbox's place on the host: a uid, a cgroup, a network namespace and a folder, all
// derived from its number. An artifact is an immutable folder with a name: an image, a snapshot, or
// a kit, which is one build of the engine and of berth-guest. Requests carry numbers and plain
// names, never paths or arguments, so a compromised server can do no more with them than manage its
// own sandboxes.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"
#include "slot/shape.h"

namespace berth::slot {

// Slots are numbered from 1 to this.
inline constexpr uint32_t kMaxSlot = 4095;

// Lower-case letters, digits and hyphens, so it is safe as a file name.
class Name {
 public:
  Name() = default;
  explicit Name(std::string_view text) { text.copy(bytes_.data(), bytes_.size()); }
  Result<std::string> Checked() const;
  bool empty() const { return bytes_[0] == '\0'; }

 private:
  std::array<char, 64> bytes_{};
};

inline constexpr std::string_view kKitPrefix = "kit-";
inline constexpr std::string_view kSnapshotPrefix = "snapshot-";
inline constexpr std::string_view kImagePrefix = "image-";

// Each has an image among the programs.
inline constexpr std::array<std::string_view, 2> kBuiltInTemplates = {"base",
                                                                      "code-interpreter-v1"};

enum class EngineKind : uint32_t { kGvisor, kFirecracker };

// A snapshot's memory part restores a guest, files and all. Its disk part boots one.
struct Parts {
  bool memory = false;
  bool disk = false;
};

enum class Verb : uint32_t {
  kClaim,         // Replies with the uid that the server is to run as.
  kInstall,       // Makes `engine` the one in use. Replies with the names of its kit and of the
                  // images of kBuiltInTemplates.
  kPublish,       // Moves the data folder's `env` file into place.
  kGauges,        // Returns the memory files of all slots together, and /proc/meminfo.
  kShuttingDown,  // Replies "yes" if the host is.

  kListArtifacts,  // Returns a file of their names.
  kCreateImage,    // Returns the empty file of a new image, `artifact`.
  kSeal,           // Makes `artifact` durable, and a snapshot checkable. Replies with its bytes.
  kVerify,         // Checks that `parts` of a sealed snapshot are whole and can be used here.
  kRemove,         // Deletes `artifact`.

  kList,     // Replies with the numbers of the slots that exist.
  kSocket,   // Returns a TCP socket inside the slot's network namespace.
  kControl,  // Returns a connection to the engine's own API.
  kPrepare,  // Makes the slot, with its engine waiting and any `artifact` as its disk, or with
             // `parts.memory` as what it will restore. Gives Handles, and "restored" if it has.
  kAdopt,    // Gives the slot's Handles, or none if its engine has ended: then "oom" or nothing.
  kRearm,    // Moves cgroup v2's memory alarm clear of present use. Replies "raised" or nothing.
  kBoot,     // Starts the guest from its image, at `size`.
  kRestore,  // Starts the guest from the memory of `artifact`.
  kFreeze,   // Stops the guest, if the disk has room to save `parts` of it.
  kThaw,     // Does nothing unless it is frozen.
  kSave,     // Writes `parts` of the frozen guest as the new `artifact`.
  kDestroy,  // Kills the slot's processes and removes all of it.

  // These are for snapshots and images, never kits.
  kExport,      // Returns a Transfer from which to read `artifact`.
  kImport,      // Returns a Transfer to write `artifact` to. If it is here, only notes its use.
  kListCached,  // Returns a file with a line "<name> <bytes>" for each, least recently used first.
  kEvict,       // Deletes `artifact`, unless it is a slot's image: then replies "kept".
};

struct Request {
  Verb verb{};
  uint32_t slot = 0;
  Name artifact;
  Parts parts;
  Name kit;
  Name image;
  Size size;
  EngineKind engine{};
};

// The positions of a slot's descriptors in a reply. kAdopt returns those before kLog.
enum Handle : size_t {
  kProcess,       // A pidfd of the engine.
  kMemoryEvents,  // Signals that memory is running short.
  kMemoryUse,     // This and the next are what HeldBytes reads.
  kMemoryStat,
  kCpuUse,       // What CpuTime reads.
  kDisk,         // The guest's writable disk, for its size only.
  kTcpTrap,      // A listener that gets every connection which the guest makes.
  kDnsTrap,      // A socket that gets every datagram to port 53.
  kLog,          // What the engine has printed, cut at a fixed size.
  kFirstSocket,  // What kSocket would return, which saves the first connection a request.
  kHandleCount,
};

// The positions of the descriptors through which an artifact travels.
enum Transfer : size_t {
  kStream,
  kOutcome,  // Gives one reply, at the end. An import is kept only if it is sent a message first.
};

// One datagram on a SOCK_SEQPACKET socket. A request comes with the socket for its reply.
struct Message {
  std::string bytes;
  std::vector<UniqueFd> descriptors;
};

Result<> Send(int socket, std::string_view bytes, std::span<const int> descriptors);
// Fails once the other end has closed.
Result<Message> Receive(int socket);

Result<> SendReply(int socket, const Result<Message>& reply);
Result<Message> ReceiveReply(int socket);

// The memory of a cgroup that cannot be reclaimed, from its counter and its statistics.
int64_t HeldBytes(int use, int statistics);
std::chrono::microseconds CpuTime(int use);

// The start of a kLog descriptor's text. A crash names its cause first, and then its stack.
std::string ReadLog(int log);

}  // namespace berth::slot
