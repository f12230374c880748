// Notes commands, their ends and changes to files in a sandbox's history, as they are relayed.
#pragma once

#include "ingress/envd.h"
#include "sandbox/journal.h"

namespace berth::ingress {

// It keeps neither variables, input, output nor contents.
std::unique_ptr<EnvdFilter> MakeRecorder(const http::Exchange& exchange,
                                         std::string_view default_user, sandbox::Journal& journal);

}  // namespace berth::ingress
