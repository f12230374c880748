// `serve`, `migrate` and `prune`, and the server's settings for other commands on its host.
#pragma once

#include "base/fd.h"
#include "cli/command.h"

namespace berth::server {
struct Settings;
}

namespace berth::cli {

Commands ServeCommands();

// --config, those of serve's options that are named, such as "data-dir", and then `more`.
std::vector<Option> ServerOptions(const Words& names, const std::vector<Option>& more = {});

// The options, over the file of --config or else the package's, over the defaults.
Result<server::Settings> ServerSettings(const Arguments& arguments);
// Its data folder, without the need for server/settings.h.
Result<fs::path> DataFolder(const Arguments& arguments);

}  // namespace berth::cli
