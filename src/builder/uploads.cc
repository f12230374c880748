#include "builder/uploads.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <set>

#include "base/defer.h"
#include "base/random.h"
#include "builder/transfer.h"
#include "crypto/digest.h"

namespace berth::builder {
namespace {

constexpr auto kKeepTime = std::chrono::days(7);
constexpr std::string_view kFilesPrefix = "files-";

Task<Result<>> Sync(fs::path path) {
  return Offload([path = std::move(path)]() -> Result<> {
    return Check(fsync(TRY(Open(path, O_RDONLY)).get()), "sync an upload");
  });
}

}  // namespace

std::string Uploads::NameOf(std::string_view tenant, std::string_view hash) {
  return std::string(kFilesPrefix) + Hex(HmacSha256(tenant, hash));
}

Result<UniqueFd> Uploads::Open(std::string_view name) {
  UniqueFd file = TRY(berth::Open(folder_ / name, O_RDONLY));
  futimens(file.get(), nullptr);
  return file;
}

Task<Result<int64_t>> Uploads::Receive(std::string name, http::Connection& from) {
  const fs::path draft = folder_ / ("draft-" + RandomId(20));
  const UniqueFd file = CO_TRY(berth::Open(draft, O_WRONLY | O_CREAT | O_EXCL));
  const Defer remove([&] { unlink(draft.c_str()); });
  Allowance allowance(max_bytes_);
  CO_TRY(co_await allowance.Store(from, file.get()));
  const int64_t bytes = lseek(file.get(), 0, SEEK_END);
  if (bytes == 0) co_return Fail(Code::kInvalidArgument, "the archive is empty");
  CO_TRY(co_await Sync(draft));
  CO_TRY(Check(rename(draft.c_str(), (folder_ / name).c_str()), "store an upload"));
  co_return bytes;
}

Task<Result<records::ImageRecord>> Uploads::LoadImage(ImageName name, http::Connection& from) {
  records::ImageRecord image{name.ToString(), "image-" + RandomId(20)};
  image.bytes = CO_TRY(co_await Receive(image.file, from));
  image.created_at = Now();
  CO_TRY(co_await Sync(folder_));
  const auto replaced = CO_TRY(records_.templates().FindImage(image.name));
  CO_TRY(records_.templates().PutImage(image));
  CO_TRY(co_await records_.Sync());
  if (replaced) unlink((folder_ / replaced->file).c_str());
  co_return image;
}

Result<> Uploads::DeleteImage(const ImageName& name) {
  const auto image = TRY(records_.templates().FindImage(name.ToString()));
  if (!image) return Fail(Code::kNotFound, "no image was loaded as '{}'", name.ToString());
  TRY(records_.templates().DeleteImage(image->name));
  unlink((folder_ / image->file).c_str());
  return {};
}

Result<> Uploads::Tidy(bool start) {
  std::set<std::string> images;
  for (const auto& image : TRY(records_.templates().AllImages())) images.insert(image.file);
  return Caught([&] {
    fs::create_directory(folder_);
    for (const auto& entry : fs::directory_iterator(folder_)) {
      const std::string name = entry.path().filename();
      const bool stale = entry.last_write_time() + kKeepTime < fs::file_time_type::clock::now();
      if (!images.contains(name) && (name.starts_with(kFilesPrefix) ? stale : start))
        fs::remove(entry);
    }
    return Ok();
  });
}

}  // namespace berth::builder
