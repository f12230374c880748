// What a build needs of its guest, whatever programs the image has. wire/guest.h has the messages.
#pragma once

#include "guest/sandbox.h"
#include "http/server.h"

namespace berth::guest {

Task<Result<>> AddUser(Sandbox& sandbox, http::Exchange& exchange);
Task<Result<>> Copy(Sandbox& sandbox, http::Exchange& exchange);
Task<Result<>> ExportRoot(http::Exchange& exchange);

}  // namespace berth::guest
