// The names inside a Firecracker jail. The helper puts the files there, and the server names them
// to Firecracker. They are the same in every jail, as a snapshot requires.
#pragma once

namespace berth::slot::jail {

inline constexpr const char* kKernel = "vmlinux";
inline constexpr const char* kInitramfs = "initramfs";
inline constexpr const char* kImage = "image";
inline constexpr const char* kDisk = "disk";
inline constexpr const char* kModules = "modules";
// The snapshot that the guest was restored from.
inline constexpr const char* kMemory = "memory";
inline constexpr const char* kState = "state";
// Where Firecracker writes its own.
inline constexpr const char* kNewMemory = "new-memory";
inline constexpr const char* kNewState = "new-state";

// The host's end of the private link.
inline constexpr const char* kInterface = "gw0";

}  // namespace berth::slot::jail
