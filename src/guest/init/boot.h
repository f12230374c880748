#pragma once

#include <array>

#include "base/result.h"

namespace berth::guest {

// An overlay cannot be the upper layer of another, so container engines get the disk itself.
inline constexpr std::array kContainerFolders = {"/var/lib/docker", "/var/lib/containerd",
                                                 "/var/lib/containers"};

// Takes a virtual machine from its initramfs to where gVisor starts PID 1: the template's image is
// the root, under a writable overlay; the usual file systems are mounted; the link is up.
Result<> BootMachine();

}  // namespace berth::guest
