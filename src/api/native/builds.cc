// Cancelling and deleting builds, and loading images.
#include "api/native/routes.h"

namespace berth::api::native {
namespace {

using builder::Builder;
using builder::ImageName;
using http::Response;
using templates::Library;

Result<records::BuildRecord> FindBuild(Library& library, std::string_view id) {
  auto build = TRY(library.records().FindBuild(id));
  if (!build) return Fail(Code::kNotFound, "build '{}' does not exist", id);
  return std::move(*build);
}

Task<Result<Response>> Cancel(Library& library, Builder& builder, Call& call) {
  CO_TRY(co_await builder.Cancel(CO_TRY(FindBuild(library, call.id))));
  co_return Response{204};
}

Task<Result<Response>> Delete(Library& library, Builder& builder, Call& call) {
  const records::BuildRecord build = CO_TRY(FindBuild(library, call.id));
  if (!build.finished() || builder.IsUnderWay(build.id)) {
    co_return Fail(Code::kConflict, "the build has not finished; cancel it first");
  }
  for (const records::TagRecord& tag : CO_TRY(library.records().TagsOf(build.template_id))) {
    if (tag.build_id == build.id)
      co_return Fail(Code::kConflict, "the build has the tag '{}'", tag.name);
  }
  CO_TRY(co_await library.DeleteBuild(build));
  co_return Response{204};
}

json::object View(const records::ImageRecord& image) {
  return {{"name", image.name},
          {"sizeBytes", image.bytes},
          {"createdAt", FormatTime(image.created_at)}};
}

Task<Result<Response>> LoadImage(Builder& builder, Call& call) {
  const ImageName name = CO_TRY(ImageName::Parse(call.id));
  if (builder::IsDigest(name.version)) {
    co_return Fail(Code::kInvalidArgument, "an image is loaded under a tag, not a digest");
  }
  co_return http::JsonResponse(
      201, View(CO_TRY(co_await builder.uploads().LoadImage(name, call.exchange.connection))));
}

Result<Response> ListImages(Library& library, Call&) {
  json::array views;
  for (const auto& image : TRY(library.records().AllImages())) views.push_back(View(image));
  return http::JsonResponse(200, std::move(views));
}

Result<Response> DeleteImage(Builder& builder, Call& call) {
  TRY(builder.uploads().DeleteImage(TRY(ImageName::Parse(call.id))));
  return Response{204};
}

}  // namespace

void AddBuildRoutes(Router& router, Library& library, Builder& builder) {
  router.Add("POST /berth/v1/builds/{id}/cancel",
             std::bind_front(Cancel, std::ref(library), std::ref(builder)));
  router.Add("DELETE /berth/v1/builds/{id}",
             std::bind_front(Delete, std::ref(library), std::ref(builder)));
  router.Add("GET /berth/v1/images", std::bind_front(ListImages, std::ref(library)));
  router.AddUpload("PUT /berth/v1/images/{id}", Router::Proof::kApiKey,
                   std::bind_front(LoadImage, std::ref(builder)));
  router.Add("DELETE /berth/v1/images/{id}", std::bind_front(DeleteImage, std::ref(builder)));
}

}  // namespace berth::api::native
