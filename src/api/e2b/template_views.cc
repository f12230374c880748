#include "api/e2b/template_views.h"

#include "wire/guest.h"

namespace berth::api::e2b {

using records::BuildRecord;

std::string_view NameOf(records::BuildStatus status) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"waiting", "building", "ready", "error"});
  return kNames.at(static_cast<size_t>(status));
}

json::object TemplateNames(const records::TemplateRecord& source) {
  const std::string full = std::string(source.built_in() ? "" : templates::kTeam) + source.name;
  return {{"templateID", source.id},
          {"public", source.is_public},
          {"names", json::array{full}},
          {"aliases", json::array{source.name}}};
}

json::object BuildView(const templates::Library& library, const BuildRecord& build,
                       const std::vector<records::TagRecord>& tags) {
  const slot::Size size = build.stage.shape.size;
  const slot::Size most = library.MaxSize(build.stage.runtime);
  json::array own_tags;
  for (const records::TagRecord& tag : tags) {
    if (tag.build_id == build.id) own_tags.emplace_back(tag.name);
  }
  json::object view = {{"buildID", build.id},
                       {"status", NameOf(build.status)},
                       {"createdAt", FormatTime(build.created_at)},
                       {"updatedAt", FormatTime(build.updated_at)},
                       {"cpuCount", size.vcpus},
                       {"memoryMB", size.memory_mib},
                       {"maxCpuCount", std::max(most.vcpus, size.vcpus)},
                       {"maxMemoryMB", std::max(most.memory_mib, size.memory_mib)},
                       {"diskSizeMB", size.disk_mib},
                       {"envdVersion", wire::kEnvdVersion},
                       {"tags", own_tags}};
  if (build.finished()) view["finishedAt"] = FormatTime(build.updated_at);
  return view;
}

Result<json::object> TemplateView(fleet::Fleet& fleet, std::string_view tenant,
                                  const records::TemplateRecord& source) {
  records::Templates records = fleet.library().records();
  const auto standard = TRY(records.FindTagged(source.id, templates::kDefaultTag));
  const auto latest = TRY(records.BuildsOf(source.id, {.limit = 1}));
  const BuildRecord shown = standard.value_or(latest.empty() ? BuildRecord() : latest.front());
  const json::object build = BuildView(fleet.library(), shown, TRY(records.TagsOf(source.id)));
  const records::TemplateUse use = TRY(fleet.host().records.UseOfTemplate(tenant, source.id));
  json::object view = TemplateNames(source);
  view.insert({{"isDefault", source.built_in()},
               {"createdAt", FormatTime(source.created_at)},
               {"updatedAt", FormatTime(source.updated_at)},
               {"createdBy", nullptr},
               {"lastSpawnedAt", use.count > 0 ? json::value(FormatTime(use.last)) : nullptr},
               {"spawnCount", use.count},
               {"buildCount", TRY(records.CountBuilds(source.id, records::BuildStatus::kReady))},
               {"buildStatus", NameOf(shown.status)}});
  if (standard) view["defaultBuild"] = build;
  view.insert(build.begin(), build.end());
  for (const char* of_a_build : {"status", "finishedAt", "tags"}) view.erase(of_a_build);
  return view;
}

}  // namespace berth::api::e2b
