// Listing, tagging and deleting templates.
#include <set>

#include "api/e2b/routes.h"
#include "api/e2b/template_views.h"
#include "api/paging.h"

namespace berth::api::e2b {
namespace {

using fleet::Fleet;
using http::JsonResponse;
using http::Response;
using records::BuildRecord;
using records::TemplateRecord;

constexpr size_t kAll = std::numeric_limits<int32_t>::max();
constexpr size_t kBuildsAtOnce = 32;

Result<TemplateRecord> FindChangeable(Fleet& fleet, const Call& call, std::string_view reference) {
  TemplateRecord source = TRY(fleet.library().Find(call.tenant, reference));
  if (!source.built_in()) return source;
  return Fail(Code::kInvalidArgument, "a built-in template cannot be changed or deleted");
}

Result<Response> List(Fleet& fleet, bool paged, Call& call) {
  Paging paging = TRY(Paging::Parse(call.exchange.target));
  if (!paged) paging.limit = kAll;
  std::vector<std::pair<Position, json::object>> rows;
  for (const TemplateRecord& source :
       TRY(fleet.library().records().List(call.tenant, paging.Query()))) {
    rows.emplace_back(Position(source.created_at, source.id),
                      TRY(TemplateView(fleet, call.tenant, source)));
  }
  return paging.Reply(
      rows, [](const auto& row) { return row.first; }, [](const auto& row) { return row.second; });
}

// The older form puts them in a description of the template.
Result<Response> ListBuilds(Fleet& fleet, bool described, Call& call) {
  const Paging paging = TRY(Paging::Parse(call.exchange.target));
  const TemplateRecord source = TRY(fleet.library().Find(call.tenant, call.id));
  const auto tags = TRY(fleet.library().records().TagsOf(source.id));
  const auto filter = [&](std::string_view name) {
    const auto values = Split(call.exchange.target.Query(name).value_or(""), ',');
    return std::set(values.begin(), values.end());
  };
  const auto statuses = filter("statuses");
  const auto wanted_tags = filter("tags");
  std::set<std::string_view> tagged;
  for (const auto& tag : tags) {
    if (wanted_tags.contains(tag.name)) tagged.insert(tag.build_id);
  }
  std::vector<BuildRecord> builds;
  for (records::PageQuery page{kBuildsAtOnce, paging.Query().before};
       builds.size() <= paging.limit;) {
    auto batch = TRY(fleet.library().records().BuildsOf(source.id, page));
    if (batch.empty()) break;
    page.before = {batch.back().created_at, batch.back().id};
    for (BuildRecord& build : batch) {
      if ((statuses.empty() || statuses.contains(NameOf(build.status))) &&
          (wanted_tags.empty() || tagged.contains(build.id))) {
        builds.push_back(std::move(build));
      }
    }
  }
  json::object description =
      described ? TRY(TemplateView(fleet, call.tenant, source)) : json::object();
  const auto wrap = [&](json::array page) -> json::value {
    if (!described) return page;
    description["builds"] = std::move(page);
    return std::move(description);
  };
  return paging.Reply(
      builds, [](const BuildRecord& build) { return Position(build.created_at, build.id); },
      [&](const BuildRecord& build) { return BuildView(fleet.library(), build, tags); }, wrap);
}

Result<Response> Get(Fleet& fleet, Call& call) {
  return JsonResponse(
      200, TRY(TemplateView(fleet, call.tenant, TRY(fleet.library().Find(call.tenant, call.id)))));
}

// A template exists once a sandbox can be made from it.
Result<Response> Exists(Fleet& fleet, Call& call) {
  if (const auto snapshot = FindSnapshot(fleet, call.tenant, call.id)) {
    return JsonResponse(200, json::object{{"templateID", snapshot->id}, {"public", false}});
  }
  const TemplateRecord source = TRY(fleet.library().Find(call.tenant, call.id));
  if (!templates::Reference::Split(call.id).tag.empty() ||
      TRY(fleet.library().records().CountBuilds(source.id, records::BuildStatus::kReady)) == 0) {
    TRY(fleet.library().Resolve(call.tenant, call.id));
  }
  return JsonResponse(200, TemplateNames(source));
}

Task<Result<Response>> Update(Fleet& fleet, Call& call) {
  TemplateRecord source = CO_TRY(FindChangeable(fleet, call, call.id));
  source.is_public = CO_TRY(OptionalOr<bool>(call.body, "public", source.is_public));
  source.updated_at = Now();
  CO_TRY(fleet.library().records().Put(source));
  CO_TRY(co_await fleet.host().records.Sync());
  co_return JsonResponse(200, TemplateNames(source));
}

Result<Response> ListTags(Fleet& fleet, Call& call) {
  json::array views;
  for (const auto& tag :
       TRY(fleet.library().records().TagsOf(TRY(fleet.library().Find(call.tenant, call.id)).id))) {
    views.push_back(json::object{
        {"tag", tag.name}, {"buildID", tag.build_id}, {"createdAt", FormatTime(tag.created_at)}});
  }
  return JsonResponse(200, std::move(views));
}

Result<std::vector<std::string>> RequiredTags(const json::object& body) {
  auto tags = TRY(ParseTags(body));
  if (tags.empty()) return Fail(Code::kInvalidArgument, "'tags' must have at least one tag");
  return tags;
}

Task<Result<Response>> AssignTags(Fleet& fleet, Call& call) {
  const auto target = CO_TRY(Required<std::string>(call.body, "target"));
  const auto tags = CO_TRY(RequiredTags(call.body));
  CO_TRY(FindChangeable(fleet, call, target));
  const BuildRecord build = CO_TRY(fleet.library().Resolve(call.tenant, target)).build;
  CO_TRY(fleet.library().records().SetTags(build, tags));
  CO_TRY(co_await fleet.host().records.Sync());
  co_return JsonResponse(
      201, json::object{{"buildID", build.id}, {"tags", json::array(tags.begin(), tags.end())}});
}

Task<Result<Response>> RemoveTags(Fleet& fleet, Call& call) {
  const auto tags = CO_TRY(RequiredTags(call.body));
  const TemplateRecord source =
      CO_TRY(FindChangeable(fleet, call, CO_TRY(Required<std::string>(call.body, "name"))));
  if (std::ranges::contains(tags, templates::kDefaultTag)) {
    co_return Fail(Code::kInvalidArgument, "the tag 'default' cannot be removed");
  }
  CO_TRY(fleet.library().records().DeleteTags(source.id, tags));
  CO_TRY(co_await fleet.host().records.Sync());
  co_return Response{204};
}

Result<> CheckUnused(Fleet& fleet, std::string_view id) {
  const auto sandbox = TRY(fleet.host().records.FindMadeFrom(id));
  if (!sandbox) return {};
  return Fail(Code::kInvalidArgument, "sandbox '{}' was made from it; kill that first",
              sandbox->id);
}

// It also deletes snapshots.
Task<Result<Response>> Delete(Fleet& fleet, builder::Builder& builder, Call& call) {
  if (const auto snapshot = FindSnapshot(fleet, call.tenant, call.id)) {
    CO_TRY(call.Require(kRun));
    CO_TRY(CheckUnused(fleet, snapshot->id));
    CO_TRY(fleet.host().catalog.Delete(*snapshot));
    CO_TRY(co_await fleet.host().records.Sync());
    co_return Response{204};
  }
  const TemplateRecord source = CO_TRY(FindChangeable(fleet, call, call.id));
  CO_TRY(call.Require(kBuild));
  if (const auto tag = templates::Reference::Split(call.id).tag; !tag.empty()) {
    CO_TRY(fleet.library().Resolve(call.tenant, call.id));
    co_return Fail(Code::kInvalidArgument,
                   "this would delete every tag; give the name alone, or remove the tag '{}'", tag);
  }
  CO_TRY(CheckUnused(fleet, source.id));
  for (const auto& build : CO_TRY(fleet.library().records().UnfinishedBuildsOf(source.id))) {
    if (!build.owner.empty() && build.owner != fleet.host().node)
      co_return Fail(Code::kConflict, "build '{}' is under way on another node; cancel it first",
                     build.id);
  }
  co_await builder.CancelAllOf(source.id);
  CO_TRY(co_await fleet.library().Delete(source));
  co_return Response{204};
}

}  // namespace

Result<std::vector<std::string>> ParseTags(const json::object& body) {
  constexpr size_t kMaxTags = 100;
  auto tags = TRY(OptionalOr<std::vector<std::string>>(body, "tags"));
  if (tags.size() > kMaxTags)
    return Fail(Code::kInvalidArgument, "a call takes up to {} tags", kMaxTags);
  for (const std::string& tag : tags) TRY(templates::CheckTag(tag));
  return tags;
}

void AddTemplateRoutes(Router& router, Fleet& fleet, builder::Builder& builder) {
  const auto add = [&](Scopes scopes, std::string_view route, auto handler, auto... more) {
    router.For(scopes).Add(route, std::bind_front(handler, std::ref(fleet), more...));
  };
  constexpr Scopes kEither = kRun | kBuild;
  add(kEither, "GET /templates", List, /*paged=*/false);
  add(kEither, "GET /v2/templates", List, /*paged=*/true);
  add(kEither, "GET /templates/aliases/{id}", Exists);
  add(kBuild, "POST /templates/tags", AssignTags);
  add(kBuild, "DELETE /templates/tags", RemoveTags);
  add(kEither, "GET /templates/{id}", ListBuilds, /*described=*/true);
  add(kEither, "GET /v2/templates/{id}", Get);
  add(kBuild, "PATCH /templates/{id}", Update);
  add(kBuild, "PATCH /v2/templates/{id}", Update);
  add(kEither, "DELETE /templates/{id}", Delete, std::ref(builder));
  add(kEither, "GET /templates/{id}/tags", ListTags);
  add(kEither, "GET /templates/{id}/builds", ListBuilds, /*described=*/false);
}

}  // namespace berth::api::e2b
