// What the commands that call a server share.
#pragma once

#include "cli/api_client.h"

namespace berth::cli {

// Completes a command that calls a server, with kEnvFile and a handler. Its `options` may add
// kTenant. After a caught signal it exits as a shell reports that.
Command Remote(Command command, std::function<Result<int>(Api&, const Arguments&)> handler);
// A command that deletes what has each of its arguments as a name under `prefix`.
Command Removal(std::string name, std::string summary, std::string prefix, std::string example);

// `prefix`, and a name as one segment of a path.
std::string PathOf(std::string_view prefix, std::string_view name);

// An option that sets a field of a request: a number if it has a range, an array if it repeats.
struct Field {
  const char* name;
  Option option;
};
json::object FieldsGiven(const Arguments& arguments, const std::vector<Field>& fields);
// If the server's refusal starts with the name of one of the fields, puts its option there instead.
Result<json::value> NamingOptions(const std::vector<Field>& fields, Result<json::value> reply);
std::vector<Option> OptionsOf(const std::vector<Field>& fields, std::vector<Option> before = {});

// Calls `act` for each name, and prints those for which it worked. Gives the exit code.
Result<int> ForEach(const Words& names,
                    const std::function<Result<json::value>(std::string&)>& act);

}  // namespace berth::cli
