#include "api/e2b/routes.h"
#include "wire/guest.h"

namespace berth::api::e2b {
namespace {

using launch::Template;

constexpr std::string_view kDefaultTag = "default";

json::object BuildJson(const Template& source) {
  const std::string built_at = FormatTime(source.built_at);
  return {{"buildID", source.build_id},
          {"status", "ready"},
          {"createdAt", built_at},
          {"updatedAt", built_at},
          {"finishedAt", built_at},
          {"cpuCount", source.size.vcpus},
          {"memoryMB", source.size.memory_mib},
          {"maxCpuCount", source.max_size.vcpus},
          {"maxMemoryMB", source.max_size.memory_mib},
          {"diskSizeMB", source.size.disk_mib},
          {"envdVersion", wire::kEnvdVersion},
          {"tags", json::array{kDefaultTag}}};
}

// One object with the members of both the listed and the detailed form.
json::object TemplateJson(const Template& source, const records::TemplateUse& use) {
  json::object object = BuildJson(source);
  for (const char* of_a_build : {"status", "finishedAt", "tags"}) object.erase(of_a_build);
  object.insert({{"templateID", source.id},
                 {"names", json::array{source.id}},
                 {"aliases", json::array{source.id}},
                 {"public", true},
                 {"isDefault", true},
                 {"createdBy", nullptr},
                 {"lastSpawnedAt", use.count > 0 ? json::value(FormatTime(use.last)) : nullptr},
                 {"spawnCount", use.count},
                 {"buildCount", 1},
                 {"buildStatus", "ready"},
                 {"defaultBuild", BuildJson(source)}});
  return object;
}

// Whether a comma-separated filter is absent or lists `value`.
bool Admits(const Call& call, std::string_view filter, std::string_view value) {
  const auto list = call.exchange.target.Query(filter);
  return !list || std::ranges::count(Split(*list, ','), value) > 0;
}

}  // namespace

Result<const Template*> FindTemplate(const fleet::Fleet& fleet, std::string_view reference) {
  const auto [name, tag] = Cut(reference, ':');
  const Template& base = fleet.base();
  if (name != base.id) {
    return Fail(Code::kNotFound,
                "template or snapshot '{}' does not exist; this server's template is '{}'",
                reference, base.id);
  }
  if (!tag.empty() && tag != kDefaultTag && tag != base.build_id) {
    return Fail(Code::kNotFound, "tag '{}' does not exist for template '{}'", tag, name);
  }
  return &base;
}

void AddTemplateRoutes(Router& router, fleet::Fleet& fleet) {
  records::Records& records = fleet.host().records;
  // Adds a GET route that describes the template that its path names, or else `base`.
  const auto describe = [&](std::string_view path, auto view) {
    router.Add(fmt::format("GET {}", path), [&fleet, view](Call& call) -> Result<http::Response> {
      const Template* source = call.id.empty() ? &fleet.base() : TRY(FindTemplate(fleet, call.id));
      return http::JsonResponse(200, TRY(view(*source, call)));
    });
  };
  const auto detail = [&records](const Template& source, const Call&) -> Result<json::value> {
    return TemplateJson(source, TRY(records.UseOfTemplate(source.id)));
  };
  const auto list = [detail](const Template& source, const Call& call) -> Result<json::value> {
    return json::array{TRY(detail(source, call))};
  };
  describe("/templates", list);
  describe("/v2/templates", list);
  describe("/v2/templates/{id}", detail);
  router.Add("GET /templates/aliases/{id}", [&fleet](Call& call) -> Result<http::Response> {
    const auto snapshot = FindSnapshot(fleet, call.id);
    const std::string id = snapshot ? snapshot->id : TRY(FindTemplate(fleet, call.id))->id;
    return http::JsonResponse(200, json::object{{"templateID", id}, {"public", !snapshot}});
  });
  describe("/templates/{id}/tags", [](const Template& source, const Call&) -> Result<json::value> {
    return json::array{json::object{{"tag", kDefaultTag},
                                    {"buildID", source.build_id},
                                    {"createdAt", FormatTime(source.built_at)}}};
  });
  describe("/templates/{id}/builds",
           [](const Template& source, const Call& call) -> Result<json::value> {
             const bool wanted =
                 Admits(call, "statuses", "ready") && Admits(call, "tags", kDefaultTag);
             return wanted ? json::array{BuildJson(source)} : json::array();
           });
  for (const char* route : {"* /templates/*", "* /v2/templates/*", "* /v3/templates/*"}) {
    router.AddUnbuilt(route, "building or changing templates");
  }
}

}  // namespace berth::api::e2b
