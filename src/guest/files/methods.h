#pragma once

#include "guest/rpc.h"
#include "guest/sandbox.h"

namespace berth::guest {

// The methods of `filesystem.Filesystem`, less those that watch.
Routes FilesystemRoutes(Sandbox& sandbox);

}  // namespace berth::guest
