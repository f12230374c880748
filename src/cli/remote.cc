#include "cli/remote.h"

namespace berth::cli {

Command Remote(Command command, std::function<Result<int>(Api&, const Arguments&)> handler) {
  command.options.push_back(kEnvFile);
  command.handler = [handler](const Arguments& arguments) -> Result<int> {
    const auto api = TRY(Api::Open(arguments));
    Result<int> outcome = handler(*api, arguments);
    if (!outcome && api->caught() != 0) return 128 + api->caught();
    if (!outcome && outcome.error().error_number == EPIPE) return 128 + SIGPIPE;
    return outcome;
  };
  return command;
}

Command Removal(std::string name, std::string summary, std::string prefix, std::string example) {
  const Words examples = {fmt::format("berth {} {}", name, example)};
  return Remote({name, summary, {{"NAME...", "What to delete"}, kTenant}, examples},
                [prefix](Api& api, const Arguments& arguments) {
                  return ForEach(arguments.List("name"), [&](const std::string& one) {
                    return api.Call("DELETE", PathOf(prefix, one));
                  });
                });
}

std::string PathOf(std::string_view prefix, std::string_view name) {
  return std::string(prefix) + http::QueryEscape(name);
}

json::object FieldsGiven(const Arguments& arguments, const std::vector<Field>& fields) {
  json::object object;
  for (const auto& [field, option] : fields) {
    const std::string name = option.name();
    if (!arguments.Has(name) && option.fallback.empty()) continue;
    if (option.range) {
      object[field] = arguments.Number(name);
    } else if (option.repeats()) {
      json::array& items = object[field].emplace_array();
      for (const std::string& value :
           arguments.Has(name) ? arguments.List(name) : Words{option.fallback}) {
        for (const auto item : Split(value, ',')) items.emplace_back(item);
      }
    } else {
      object[field] = arguments.Text(name);
    }
  }
  return object;
}

Result<json::value> NamingOptions(const std::vector<Field>& fields, Result<json::value> reply) {
  if (reply) return reply;
  std::string& message = reply.error().message;
  for (const auto& [field, option] : fields) {
    const std::string quoted = fmt::format("'{}'", field);
    if (message.starts_with(quoted)) message.replace(0, quoted.size(), "--" + option.name());
  }
  return reply;
}

std::vector<Option> OptionsOf(const std::vector<Field>& fields, std::vector<Option> before) {
  for (const Field& field : fields) before.push_back(field.option);
  return before;
}

Result<int> ForEach(const Words& names,
                    const std::function<Result<json::value>(std::string&)>& act) {
  int exit_code = 0;
  for (std::string name : names) {
    const auto done = act(name);
    if (!done && done.error().code == Code::kUnavailable) return Failure(done.error());
    done ? Say(name) : Complain(done.error().message);
    if (!done) exit_code = 1;
  }
  return exit_code;
}

}  // namespace berth::cli
