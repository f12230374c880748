// What the server may ask of berth-helper.
//
// A slot is one sandbox's place on the host: a uid, a cgroup, a network namespace and a folder, all
// derived from its number. Requests carry numbers and plain names, never paths or arguments, so a
// compromised server can do no more with them than manage its own sandboxes.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "base/result.h"

namespace berth::slot {

// Slots are numbered from 1 to this.
inline constexpr uint32_t kMaxSlot = 4095;

// Lower-case letters, digits and hyphens, so it is safe as a file name.
class Name {
 public:
  Name() = default;
  explicit Name(std::string_view text) { text.copy(bytes_.data(), bytes_.size()); }
  Result<std::string> Checked() const;

 private:
  std::array<char, 64> bytes_{};
};

struct Size {
  uint32_t vcpus = 0;
  uint32_t memory_mib = 0;
  uint32_t disk_mib = 0;
};

enum class EngineKind : uint32_t { kGvisor, kFirecracker };

enum class Verb : uint32_t {
  kClaim,     // Replies with the uid that the server is to run as.
  kInstall,   // Makes `engine` the one that later slots use.
  kPublish,   // Moves the data folder's `env` file into place.
  kList,      // Replies with the numbers of the slots that exist.
  kSocket,    // Returns a TCP socket inside the slot's network namespace.
  kPrepare,   // Makes the slot for image `name` and `size`, with its engine waiting. Gives Handles.
  kAdopt,     // Gives the Handles of an earlier server's slot, or none if its engine has ended.
  kBoot,      // Starts the guest from its image, at `size`.
  kRestore,   // Starts the guest from snapshot `name`.
  kSnapshot,  // Saves the guest as snapshot `name`, replacing any other of that name.
  kRearm,     // Moves cgroup v2's memory alarm clear of present use. Replies "raised" or nothing.
  kDestroy,   // Kills the slot's processes and removes all of it.
};

struct Request {
  Verb verb{};
  uint32_t slot = 0;
  Name name;
  Size size;
  EngineKind engine{};
};

// The positions of a slot's descriptors in a reply. kAdopt returns those before kLog.
enum Handle : size_t {
  kProcess,       // A pidfd of the engine.
  kMemoryEvents,  // Signals that memory is running short.
  kLog,           // What the engine has printed, cut at a fixed size.
  kFirstSocket,   // What kSocket would return, which saves the first connection a request.
  kControl,       // A connection to the engine's own API, if it has one.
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

// The start of a kLog descriptor's text. A crash names its cause first, and then its stack.
std::string ReadLog(int log);

}  // namespace berth::slot
