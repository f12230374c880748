// What may pass between a client and berth-guest. Both lists name what is allowed.
#pragma once

#include "http/message.h"

namespace berth::ingress {

bool IsEnvdPath(std::string_view path);

// The request without its token, signature or any other credential.
http::RequestHead ForGuest(http::RequestHead request, const http::Target& target);

// A guest must not set cookies, redirect a client or steer its retries.
bool PassesFromGuest(std::string_view name, std::string_view value);

}  // namespace berth::ingress
