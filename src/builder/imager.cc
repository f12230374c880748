#include "builder/imager.h"

#include "base/random.h"
#include "builder/transfer.h"
#include "crypto/digest.h"

namespace berth::builder {
namespace {

using http::Connection;

constexpr auto kProgram = std::to_array<std::pair<std::string_view, std::string_view>>({
#include "embedded.inc"
});

constexpr uint32_t kMemoryMib = 2048;
// An archive, its members, the packer's scratch file and the image. The disk is sparse.
constexpr int64_t kCopiesOnDisk = 4;
constexpr size_t kMaxAnswerBytes = 1 << 20;
constexpr int kMaxFetches = 600;

class Imager {
 public:
  explicit Imager(Context& context)
      : context_(context), max_bytes_(context.services.settings.max_image_bytes()) {}

  Workshop& shop() { return *shop_; }
  int64_t max_bytes() const { return max_bytes_; }

  Task<Result<>> Start() {
    Snapshot origin = context_.services.host.launcher.installed().front();
    origin.shape.size = {2, kMemoryMib,
                         static_cast<uint32_t>(std::min<int64_t>(
                             kCopiesOnDisk * (max_bytes_ >> 20) + 256, slot::kLargest.disk_mib))};
    shop_ = CO_TRY(co_await context_.OpenWorkshop(origin, Workshop::Network::kNone));
    for (const auto& [name, text] : kProgram) {
      CO_TRY(co_await shop_->Upload(fmt::format("/work/{}", name), text.size(),
                                    [&](Connection& to) { return to.Write(text); }));
    }
    co_return Ok();
  }

  Task<Result<json::object>> Run(std::string mode, std::string digest = {}) {
    std::string answer;
    std::string remarks;
    const auto listen = [&](std::string_view bytes, bool is_stderr) -> Result<> {
      if (answer.size() + remarks.size() > kMaxAnswerBytes)
        return Fail(Code::kTooLarge, "its settings are larger than 1 MiB");
      (is_stderr ? remarks : answer) += bytes;
      return {};
    };
    const launch::Ending ending = CO_TRY(co_await launch::RunCommand(
        shop_->guest().client(),
        {{"/usr/bin/python3", "main.py", mode, std::to_string(max_bytes_), digest},
         "root",
         "/work"},
        listen));
    remarks = Trim(remarks).substr(0, 4096);
    if (ending.exit_code != 0)
      co_return Fail(Code::kInvalidArgument, "{}", remarks.empty() ? ending.status : remarks);
    context_.log.Say("warn", remarks);
    co_return ParseObject(answer);
  }

  Task<Result<MadeImage>> Collect(json::object settings) {
    artifacts::Store& store = context_.services.host.store;
    auto [snapshot, file] = CO_TRY(co_await store.DraftImage(shop_->guest().shape()));
    const auto from =
        CO_TRY(co_await shop_->Send({"GET", "/files?username=root&path=/work/image"}));
    // Each file is padded to a whole block, so an image can be larger than its archive.
    Allowance allowance(2 * max_bytes_);
    CO_TRY(co_await allowance.Store(*from, file.get()));
    shop_.reset();
    co_return MadeImage{snapshot, CO_TRY(co_await store.SealImage(snapshot)), std::move(settings)};
  }

 private:
  Context& context_;
  int64_t max_bytes_;
  std::unique_ptr<Workshop> shop_;
};

Task<Result<>> Fetch(Context& context, Registry& registry, Workshop& shop, Allowance& allowance,
                     json::value wanted) {
  const json::object fields = wanted.is_object() ? wanted.get_object() : json::object();
  const auto digest = CO_TRY(Required<std::string>(fields, "digest"));
  if (!IsDigest(digest))
    co_return Fail(Code::kInvalidArgument, "it names a digest that is not SHA-256");
  const bool is_blob = CO_TRY(Required<std::string>(fields, "kind")) == "blobs";
  const Reply reply = CO_TRY(co_await registry.Get(is_blob ? "blobs" : "manifests", digest));
  if (const uint64_t mib = reply.connection->incoming().content_length.value_or(0) >> 20; mib > 0) {
    context.log.Say("info", fmt::format("Pulling {}, {} MiB", digest.substr(0, 19), mib));
  }
  co_return co_await shop.Upload("/work/blobs/" + digest, std::nullopt, [&](Connection& to) {
    return allowance.Forward(*reply.connection, to);
  });
}

}  // namespace

std::string ImagerVersion() {
  std::string all;
  for (const auto& file : kProgram) all += file.second;
  return Hex(Sha256(all));
}

Task<Result<MadeImage>> PullImage(Context& context, Registry& registry, std::string digest) {
  Imager imager(context);
  CO_TRY(co_await imager.Start());
  Allowance allowance(imager.max_bytes());
  for (int fetches = 0;;) {
    json::object answer = CO_TRY(co_await imager.Run("registry", digest));
    const auto wanted = CO_TRY(OptionalOr<json::array>(answer, "wanted"));
    if (wanted.empty()) co_return co_await imager.Collect(std::move(answer));
    for (const json::value& blob : wanted) {
      if (++fetches > kMaxFetches) co_return Fail(Code::kTooLarge, "it has too many parts");
      CO_TRY(co_await context.interrupt.Guard(
          Fetch(context, registry, imager.shop(), allowance, blob)));
    }
  }
}

Task<Result<MadeImage>> UnpackImage(Context& context, UniqueFd archive) {
  Imager imager(context);
  CO_TRY(co_await imager.Start());
  CO_TRY(co_await imager.shop().Upload("/work/archive", std::move(archive)));
  co_return co_await imager.Collect(CO_TRY(co_await imager.Run("archive")));
}

Task<Result<MadeImage>> FlattenImage(Context& context, Workshop& source) {
  const auto from = CO_TRY(co_await source.Send({"POST", std::string(wire::kExportPath)}));
  Imager imager(context);
  CO_TRY(co_await imager.Start());
  Allowance allowance(imager.max_bytes());
  CO_TRY(co_await imager.shop().Upload(
      "/work/archive", std::nullopt, [&](Connection& to) { return allowance.Forward(*from, to); }));
  co_return co_await imager.Collect(CO_TRY(co_await imager.Run("root")));
}

}  // namespace berth::builder
