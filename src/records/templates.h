// The records of templates, their builds and tags, the step cache, and uploads.
#pragma once

#include <optional>
#include <vector>

#include "records/types.h"

namespace berth::records {

class Database;

// A view of the Records that it came from. Each Put adds a row, or replaces it.
class Templates {
 public:
  explicit Templates(Database& database) : database_(database) {}

  Result<> Put(const TemplateRecord& record);
  // These two also give the built-in ones.
  Result<std::optional<TemplateRecord>> Find(std::string_view tenant, std::string_view id_or_name);
  Result<std::vector<TemplateRecord>> List(std::string_view tenant, const PageQuery& page);
  // With its builds, their logs and its tags.
  Result<> Delete(std::string_view id);

  Result<> PutBuild(const BuildRecord& build);
  // Also gives a build that is ready the tags that it wants, but for those of a later build.
  Result<> FinishBuild(const BuildRecord& build);
  Result<std::optional<BuildRecord>> FindBuild(std::string_view id);
  Result<std::optional<BuildRecord>> FindTagged(std::string_view template_id, std::string_view tag);
  Result<std::vector<BuildRecord>> BuildsOf(std::string_view template_id, const PageQuery& page);
  Result<int64_t> CountBuilds(std::string_view template_id, BuildStatus status);
  Result<std::vector<BuildRecord>> UnfinishedBuilds();
  Result<std::vector<BuildRecord>> UnfinishedBuildsOf(std::string_view template_id);
  // Those that the node had not finished.
  Result<> FailBuildsOf(std::string_view owner, std::string_view reason);
  // With its log.
  Result<> DeleteBuild(std::string_view id);

  Result<> SetTags(const BuildRecord& build, const std::vector<std::string>& tags);
  Result<> DeleteTags(std::string_view template_id, const std::vector<std::string>& tags);
  Result<std::vector<TagRecord>> TagsOf(std::string_view template_id);

  Result<> PutCached(const CachedStage& entry);
  Result<std::optional<CachedStage>> FindCached(std::string_view key);
  // The last used first.
  Result<std::vector<CachedStage>> AllCached();
  Result<> DeleteCached(std::string_view key);

  // An image takes the place of any other of its tenant's with its name.
  Result<> PutUpload(const UploadRecord& upload);
  Result<std::optional<UploadRecord>> FindUpload(std::string_view file);
  Result<std::optional<UploadRecord>> FindImage(std::string_view tenant, std::string_view name);
  Result<std::vector<UploadRecord>> ImagesOf(std::string_view tenant);
  Result<> DeleteUpload(std::string_view file);
  // It spares images.
  Result<> DeleteUploadsBefore(Time time);

 private:
  Result<> SetTag(const BuildRecord& build, std::string_view tag);

  Database& database_;
};

}  // namespace berth::records
