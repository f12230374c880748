// secret. A value never comes from an argument, which other users and the shell's history can see.
#include "base/fd.h"
#include "cli/groups.h"
#include "cli/remote.h"
#include "cli/terminal.h"

namespace berth::cli {
namespace {

constexpr size_t kMaxValueBytes = 1 << 20;  // The server has the real limit.

const std::vector<Field> kBindings = {
    {"hosts", {"--host HOST...", "Send it only to this host"}},
    {"methods", {"--method METHOD...", "Only with this method"}},
    {"pathPrefixes", {"--path PREFIX...", "Only under this path"}}};
const std::vector<Field> kTyped = {
    {"type", {"--type TYPE", "What it is; at first text", "", {"text", "basic", "oauth", "aws"}}},
    {"username", {"--username NAME", "For basic: the user"}},
    {"tokenUrl", {"--token-url URL", "For oauth: where tokens come from"}},
    {"clientId", {"--client-id ID", "For oauth: the client"}},
    {"scope", {"--scope SCOPE", "For oauth: the scope"}},
    {"audience", {"--audience AUDIENCE", "For oauth: the audience"}},
    {"clientAuth", {"--client-auth HOW", "For oauth: where the value goes", "", {"basic", "body"}}},
    {"accessKeyId", {"--access-key-id ID", "For aws: the key's id"}},
    {"region", {"--region REGION", "For aws: the region"}},
    {"service", {"--service SERVICE", "For aws: the service"}}};

Result<std::string> ReadValue(Api& api, std::string_view name) {
  const bool prompt = isatty(STDIN_FILENO) == 1;
  api.CatchSignals();
  const TerminalMode mode(TerminalMode::kNoEcho);
  if (prompt) TRY(WriteAll(STDERR_FILENO, fmt::format("The value of {} (not shown): ", name)));
  Input input(api.executor(), STDIN_FILENO);
  std::string value;
  while (value.size() < kMaxValueBytes && !(prompt && value.ends_with('\n'))) {
    const std::string more = TRY(api.Wait(input.Read()));
    if (more.empty()) break;
    value += more;
  }
  if (prompt) TRY(WriteAll(STDERR_FILENO, "\n"));
  if (Trim(value).empty())
    return Fail(Code::kInvalidArgument, "the value is empty; pipe it in, or type it");
  if (value.contains('\0') || ValidUtf8(value) != value)
    return Fail(Code::kInvalidArgument, "the value is UTF-16 or binary; pass it as UTF-8");
  return value;
}

Result<int> Set(Api& api, const Arguments& arguments) {
  const std::string name = arguments.Text("name");
  // NAME=VALUE must not reach the audit log as a path.
  if (!IsWord(name, "-_")) {
    return Fail(Code::kInvalidArgument,
                "a name has only letters, digits, '_' and '-'; the value goes on standard input");
  }
  const std::string path = "/berth/v1/secrets/" + name;
  json::object secret = FieldsGiven(arguments, kTyped);
  const auto present = api.Call("GET", path);
  if (!present && present.error().code != Code::kNotFound) return Failure(present.error());
  for (const Field& field : kTyped) {
    if (present && !arguments.Has("type") && present->as_object().contains(field.name))
      secret.emplace(field.name, present->at(field.name));
  }
  for (const auto& [field, value] : FieldsGiven(arguments, kBindings)) secret[field] = value;
  secret["value"] = TRY(ReadValue(api, name));
  const json::value stored =
      TRY(NamingOptions(kTyped, NamingOptions(kBindings, api.Call("PUT", path, secret))));
  PrintOutcome(arguments, stored, Plain(At(stored, "/placeholder")));
  return 0;
}

Result<int> List(Api& api, const Arguments& arguments) {
  json::array secrets = TRY(api.List("/secrets"));
  for (json::value& secret : secrets) {
    if (!arguments.Has("quiet"))
      secret = TRY(api.Call("GET", "/berth/v1/secrets/" + Plain(At(secret, "/name"))));
  }
  PrintList(arguments, secrets,
            {{"NAME", "/name"},
             {"TYPE", "/type"},
             {"HOSTS", "/hosts"},
             {"VERSION", "/currentVersion"},
             {"UPDATED", "/updatedAt", Relative},
             {"PLACEHOLDER", "/placeholder"}});
  return 0;
}

}  // namespace

Commands SecretCommands() {
  return {
      {"secret", "Keep credentials that sandboxes can use and never hold"},
      Remote({"secret set",
              "Store a value from standard input or a prompt, and print its placeholder",
              OptionsOf(kTyped, OptionsOf(kBindings, {{"NAME", "The secret"}, kJson, kTenant})),
              {"berth secret set openai --host api.openai.com < key.txt",
               "gh auth token | berth secret set github --type basic --username x-access-token"}},
             Set),
      Remote({"secret ls",
              "List secrets, without their values",
              {kQuiet, kJson, kTenant},
              {"berth secret ls"}},
             List),
      Removal("secret rm", "Delete secrets", "/secrets/", "openai")};
}

}  // namespace berth::cli
