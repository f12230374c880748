#pragma once

#include "base/result.h"

namespace berth::guest {

// Takes a virtual machine from its initramfs to where gVisor starts PID 1: the template's image is
// the root, under a writable overlay; the usual file systems are mounted; the link is up.
Result<> BootMachine();

}  // namespace berth::guest
