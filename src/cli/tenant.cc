// key, tenant and usage.
#include "cli/groups.h"
#include "cli/sandbox.h"

namespace berth::cli {
namespace {

Field QuotaText(const char* field, std::string form, std::string help) {
  return {field,
          {.form = std::move(form), .help = help + "; 0 for any", .range = {{0, INT32_MAX}}}};
}

const std::vector<Field> kQuota = {
    QuotaText("sandboxes", "--sandboxes N", "Sandboxes that may run at once"),
    QuotaText("cpuCount", "--cpus N", "Their processors together"),
    QuotaText("memoryMB", "--memory MIB", "Their memory together"),
    QuotaText("storageMB", "--storage MIB", "Disks, snapshots and templates together"),
    QuotaText("createsPerMinute", "--creates-per-minute N", "Creates and forks in a minute")};

const std::vector<Field> kKey = {
    {"name", {"NAME", "What it is for"}},
    {"scopes",
     {"--scope SCOPE...",
      "What it may do",
      "run",
      {"read-only", "run", "build", "secrets", "admin"}}},
    {"expiresInSeconds",
     {.form = "--expires SECONDS", .help = "How long it lasts", .range = {{1, INT32_MAX}}}}};

Result<int> CreateKey(Api& api, const Arguments& arguments) {
  const json::value key = TRY(api.Call("POST", "/berth/v1/keys", FieldsGiven(arguments, kKey)));
  PrintOutcome(arguments, key, Plain(At(key, "/key")));
  if (isatty(STDOUT_FILENO) == 1) Complain("keep this key now; it is never shown again");
  return 0;
}

Result<int> ListKeys(Api& api, const Arguments& arguments) {
  PrintList(arguments, TRY(api.List("/berth/v1/keys")),
            {{"ID", "/keyID"},
             {"NAME", "/name"},
             {"SCOPES", "/scopes"},
             {"CREATED", "/createdAt", Relative},
             {"EXPIRES", "/expiresAt", Relative}});
  return 0;
}

Result<int> SetTenant(Api& api, const Arguments& arguments) {
  json::object quota = FieldsGiven(arguments, kQuota);
  for (auto& limit : quota) {
    if (limit.value() == 0) limit.value() = nullptr;
  }
  const std::string name = arguments.Text("name");
  PrintOutcome(arguments,
               TRY(api.Call("PUT", PathOf("/berth/v1/tenants/", name), {{"quota", quota}})), name);
  return 0;
}

Result<int> ListTenants(Api& api, const Arguments& arguments) {
  PrintList(arguments, TRY(api.List("/berth/v1/tenants")),
            {{"NAME", "/name"},
             {"SANDBOXES", "/quota/sandboxes"},
             {"CPUS", "/quota/cpuCount"},
             {"MIB", "/quota/memoryMB"},
             {"STORAGE MIB", "/quota/storageMB"},
             {"CREATES A MINUTE", "/quota/createsPerMinute"},
             {"CREATED", "/createdAt", Relative}});
  return 0;
}

Result<int> ShowUsage(Api& api, const Arguments& arguments) {
  const json::value usage =
      arguments.Has("sandbox")
          ? At(TRY(api.Call("GET", TRY(SandboxPath(api, arguments)))), "/usage")
          : TRY(api.Call("GET", "/berth/v1/usage"));
  if (arguments.Has("json")) {
    PrintJson(usage);
    return 0;
  }
  const std::vector<Column> lines = {{"Tenant", "/tenant/name"},
                                     {"Running sandboxes", "/sandboxes"},
                                     {"Their processors", "/cpuCount"},
                                     {"Their memory, MiB", "/memoryMB"},
                                     {"Paused sandboxes", "/pausedSandboxes"},
                                     {"Sandboxes ever made", "/sandboxesCreated"},
                                     {"In memory", "/residentBytes", Size},
                                     {"Stored", "/storedBytes", Size},
                                     {"Processor seconds used", "/cpuSeconds"},
                                     {"  by the wall clock", "/wallClockCpuSeconds"},
                                     {"GiB-seconds of memory used", "/residentGiBSeconds"},
                                     {"  by the wall clock", "/wallClockGiBSeconds"}};
  std::vector<Words> table;
  for (const auto& [title, pointer, format] : lines) {
    if (!At(usage, pointer).is_null()) table.push_back({title, format(At(usage, pointer))});
  }
  PrintTable(table);
  return 0;
}

}  // namespace

Commands TenantCommands() {
  return {
      {"key", "Make, list and revoke API keys"},
      Remote({"key create",
              "Make a key, and print it this once",
              OptionsOf(kKey, {kJson, kTenant}),
              {"berth key create ci --tenant acme --scope run --scope build --expires 86400"}},
             CreateKey),
      Remote({"key ls", "List keys", {kQuiet, kJson, kTenant}, {"berth key ls --tenant acme"}},
             ListKeys),
      Removal("key rm", "Revoke keys, by their ids", "/berth/v1/keys/", "$key_id"),
      {"tenant", "Make, list and delete tenants, and set their quotas"},
      Remote({"tenant set",
              "Make a tenant, or change its quota",
              OptionsOf(kQuota, {{"NAME", "The tenant"}, kJson}),
              {"berth tenant set acme --sandboxes 20 --storage 50000"}},
             SetTenant),
      Remote({"tenant ls", "List tenants with their quotas", {kQuiet, kJson}, {"berth tenant ls"}},
             ListTenants),
      Removal("tenant rm", "Delete tenants that own nothing", "/berth/v1/tenants/", "acme"),
      Remote({"usage",
              "Show what a tenant or a sandbox holds and has used",
              {{"[SANDBOX]", "Only this one"}, kJson, kTenant},
              {"berth usage --tenant acme", "berth usage $id"}},
             ShowUsage)};
}

}  // namespace berth::cli
