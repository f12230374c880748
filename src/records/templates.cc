#include "records/templates.h"

#include "records/columns.h"
#include "records/counts.h"

namespace berth::records {
namespace {

Result<> CheckOwnersCount(Database& database, const Count& count, std::string_view template_id) {
  const auto owner =
      TRY(database.Query<std::string>("SELECT tenant FROM templates WHERE id = ?", template_id));
  return owner.empty() ? Ok() : CheckCount(database, count, owner.front());
}

}  // namespace

Result<> Templates::Put(const TemplateRecord& record) {
  const bool is_new = !TRY(Find(record.tenant, record.id));
  return database_.Atomically([&]() -> Result<> {
    TRY(database_.Put("templates", record));
    return is_new ? CheckCount(database_, kTemplateCount, record.tenant) : Ok();
  });
}

Result<std::optional<TemplateRecord>> Templates::Find(std::string_view tenant,
                                                      std::string_view id_or_name) {
  return database_.SelectOne<TemplateRecord>(
      "templates WHERE (id = ?1 AND +tenant IN (?2, '')) OR (name = ?1 AND tenant IN (?2, ''))",
      id_or_name, tenant);
}

Result<std::vector<TemplateRecord>> Templates::List(std::string_view tenant,
                                                    const PageQuery& page) {
  return database_.Select<TemplateRecord>(
      "templates WHERE tenant IN (?, '') AND (created_at_ms, id) < (?, ?) "
      "ORDER BY created_at_ms DESC, id DESC LIMIT ?",
      tenant, page.before.first, page.before.second, page.limit);
}

Result<> Templates::Delete(std::string_view id) {
  return database_.Atomically([&]() -> Result<> {
    for (const char* sql :
         {"DELETE FROM events WHERE sandbox_id IN (SELECT id FROM builds WHERE template_id = ?)",
          "DELETE FROM builds WHERE template_id = ?", "DELETE FROM tags WHERE template_id = ?",
          "DELETE FROM templates WHERE id = ?"}) {
      TRY(database_.Execute(sql, id));
    }
    return {};
  });
}

Result<> Templates::PutBuild(const BuildRecord& build) {
  const bool is_new = !TRY(FindBuild(build.id));
  return database_.Atomically([&]() -> Result<> {
    TRY(database_.Put("builds", build));
    return is_new ? CheckOwnersCount(database_, kBuildCount, build.template_id) : Ok();
  });
}

Result<> Templates::FinishBuild(const BuildRecord& build) {
  return database_.Atomically([&]() -> Result<> {
    TRY(database_.Put("builds", build));
    if (build.status != BuildStatus::kReady) return {};
    for (const auto tag : Split(build.wanted_tags, ',')) {
      const auto holder = TRY(FindTagged(build.template_id, tag));
      if (!holder || holder->created_at <= build.created_at) TRY(SetTag(build, tag));
    }
    TRY(CheckOwnersCount(database_, kTagCount, build.template_id));
    return database_.Execute("UPDATE templates SET updated_at_ms = ? WHERE id = ?",
                             build.updated_at, build.template_id);
  });
}

Result<std::optional<BuildRecord>> Templates::FindBuild(std::string_view id) {
  return database_.SelectOne<BuildRecord>("builds WHERE id = ?", id);
}

Result<std::optional<BuildRecord>> Templates::FindTagged(std::string_view template_id,
                                                         std::string_view tag) {
  return database_.SelectOne<BuildRecord>(
      "builds WHERE id = (SELECT build_id FROM tags WHERE template_id = ? AND name = ?)",
      template_id, tag);
}

Result<std::vector<BuildRecord>> Templates::BuildsOf(std::string_view template_id,
                                                     const PageQuery& page) {
  return database_.Select<BuildRecord>(
      "builds WHERE template_id = ? AND (created_at_ms, id) < (?, ?) "
      "ORDER BY created_at_ms DESC, id DESC LIMIT ?",
      template_id, page.before.first, page.before.second, page.limit);
}

Result<int64_t> Templates::CountBuilds(std::string_view template_id, BuildStatus status) {
  return TRY(database_.Query<int64_t>(
                 "SELECT COUNT(*) FROM builds WHERE template_id = ? AND status = ?", template_id,
                 status))
      .front();
}

Result<std::vector<BuildRecord>> Templates::UnfinishedBuilds() {
  return database_.Select<BuildRecord>("builds WHERE status < ?", BuildStatus::kReady);
}

Result<std::vector<BuildRecord>> Templates::UnfinishedBuildsOf(std::string_view template_id) {
  return database_.Select<BuildRecord>("builds WHERE template_id = ? AND status < ?", template_id,
                                       BuildStatus::kReady);
}

Result<> Templates::FailBuildsOf(std::string_view owner, std::string_view reason) {
  return database_.Execute(
      "UPDATE builds SET status = ?, reason = ?, updated_at_ms = ? WHERE owner = ? AND status < ?",
      BuildStatus::kError, reason, Now(), owner, BuildStatus::kReady);
}

Result<> Templates::DeleteBuild(std::string_view id) {
  return database_.Atomically([&]() -> Result<> {
    TRY(database_.Execute("DELETE FROM events WHERE sandbox_id = ?", id));
    return database_.Execute("DELETE FROM builds WHERE id = ?", id);
  });
}

Result<> Templates::SetTag(const BuildRecord& build, std::string_view tag) {
  return database_.Execute(
      "INSERT INTO tags VALUES (?, ?, ?, ?) ON CONFLICT (template_id, name) "
      "DO UPDATE SET build_id = excluded.build_id, created_at_ms = excluded.created_at_ms",
      build.template_id, tag, build.id, Now());
}

Result<> Templates::SetTags(const BuildRecord& build, const std::vector<std::string>& tags) {
  return database_.Atomically([&]() -> Result<> {
    for (const std::string& tag : tags) TRY(SetTag(build, tag));
    return CheckOwnersCount(database_, kTagCount, build.template_id);
  });
}

Result<> Templates::DeleteTags(std::string_view template_id, const std::vector<std::string>& tags) {
  return database_.Atomically([&]() -> Result<> {
    for (const std::string& tag : tags) {
      TRY(database_.Execute("DELETE FROM tags WHERE template_id = ? AND name = ?", template_id,
                            tag));
    }
    return {};
  });
}

Result<std::vector<TagRecord>> Templates::TagsOf(std::string_view template_id) {
  return database_.Select<TagRecord>("tags WHERE template_id = ? ORDER BY name", template_id);
}

Result<> Templates::PutCached(const CachedStage& entry) {
  return database_.Put("step_cache", entry);
}

Result<std::optional<CachedStage>> Templates::FindCached(std::string_view key) {
  return database_.SelectOne<CachedStage>("step_cache WHERE key = ?", key);
}

Result<std::vector<CachedStage>> Templates::AllCached() {
  return database_.Select<CachedStage>("step_cache ORDER BY used_at_ms DESC");
}

Result<> Templates::DeleteCached(std::string_view key) {
  return database_.Execute("DELETE FROM step_cache WHERE key = ?", key);
}

Result<> Templates::PutUpload(const UploadRecord& upload) {
  const bool is_new = !TRY(FindUpload(upload.file));
  return database_.Atomically([&]() -> Result<> {
    TRY(database_.Execute("DELETE FROM uploads WHERE tenant = ? AND image = ?", upload.tenant,
                          upload.image));
    TRY(database_.Put("uploads", upload));
    return is_new ? CheckCount(database_, kUploadCount, upload.tenant) : Ok();
  });
}

Result<std::optional<UploadRecord>> Templates::FindUpload(std::string_view file) {
  return database_.SelectOne<UploadRecord>("uploads WHERE file = ?", file);
}

Result<std::optional<UploadRecord>> Templates::FindImage(std::string_view tenant,
                                                         std::string_view name) {
  return database_.SelectOne<UploadRecord>("uploads WHERE tenant = ? AND image = ?", tenant, name);
}

Result<std::vector<UploadRecord>> Templates::ImagesOf(std::string_view tenant) {
  return database_.Select<UploadRecord>(
      "uploads WHERE tenant = ? AND image IS NOT NULL ORDER BY image", tenant);
}

Result<> Templates::DeleteUpload(std::string_view file) {
  return database_.Execute("DELETE FROM uploads WHERE file = ?", file);
}

Result<> Templates::DeleteUploadsBefore(Time time) {
  return database_.Execute("DELETE FROM uploads WHERE image IS NULL AND at_ms < ?", time);
}

}  // namespace berth::records
