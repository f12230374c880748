#include "guest/files/upload.h"

#include <boost/algorithm/string/replace.hpp>
#include <set>

#include "guest/directory.h"
#include "guest/files/file_writer.h"
#include "guest/files/metadata.h"
#include "guest/files/multipart.h"
#include "http/gunzip.h"

namespace berth::guest {
namespace {

using Consumer = std::function<Result<>(std::string_view)>;

// Stores the files of one request, one after another.
class Store final : public MultipartParser::Receiver {
 public:
  Store(Caller caller, std::optional<std::string_view> query_path, StringMap metadata)
      : caller_(std::move(caller)), query_path_(query_path), metadata_(std::move(metadata)) {}

  // The query's path wins over `name`.
  Result<> BeginFile(std::optional<std::string_view> name) {
    if (query_path_) name = query_path_;
    if (!name) return Fail(Code::kInvalidArgument, "the upload needs a 'path' or a file name");
    std::string path = TRY(caller_.Resolve(*name));
    if (!paths_.insert(path).second) {
      return Fail(Code::kInvalidArgument, "'{}' is uploaded twice; only the first was stored",
                  path);
    }
    file_.emplace(std::move(path), caller_.user);
    return {};
  }

  Result<> BeginPart(std::string_view disposition) override {
    if (FieldParameter(disposition, "name") != "file") return {};
    auto name = FieldParameter(disposition, "filename");
    // The three escapes of the Fetch standard. Forms leave every other percent sign as it is.
    for (const auto& [escape, character] : {std::pair{"%22", "\""}, {"%0A", "\n"}, {"%0D", "\r"}}) {
      if (name) boost::algorithm::replace_all(*name, escape, character);
    }
    return BeginFile(name);
  }

  Result<> Write(std::string_view content) override {
    return file_ ? Explain(file_->Write(content)) : Ok();
  }

  Result<> EndPart() override {
    if (!file_) return {};
    TRY(Explain(file_->Commit(metadata_)));
    const std::string& path = file_->path();
    json::object stored = {{"name", BaseName(path)}, {"path", path}, {"type", "file"}};
    if (const StringMap kept = metadata_.empty() ? metadata_ : ReadMetadata(path); !kept.empty()) {
      stored["metadata"] = ToJson(kept);
    }
    stored_.push_back(std::move(stored));
    file_.reset();
    return {};
  }

  const json::array& stored() const { return stored_; }

 private:
  Result<> Explain(Result<> result) const {
    if (result || result.error().error_number != ENOSPC) return result;
    return Fail(Code::kDiskFull, "not enough disk space for '{}'", file_->path());
  }

  const Caller caller_;
  const std::optional<std::string_view> query_path_;
  const StringMap metadata_;
  std::optional<FileWriter> file_;
  std::set<std::string> paths_;
  json::array stored_;
};

Task<Result<>> ReadPlain(http::Connection& connection, Consumer consume) {
  while (true) {
    const std::string_view piece = CO_TRY(co_await connection.ReadSome());
    if (piece.empty()) co_return Ok();
    CO_TRY(consume(piece));
  }
}

Task<Result<>> ReadGzip(http::Connection& connection, Consumer consume) {
  http::Gunzip gunzip;
  while (true) {
    std::string_view input = CO_TRY(co_await connection.ReadSome());
    if (input.empty()) co_return gunzip.Finish();
    for (std::string_view piece; !(piece = CO_TRY(gunzip.Inflate(input))).empty();) {
      CO_TRY(consume(piece));
      co_await Yield();  // One read can inflate a thousandfold.
    }
  }
}

Task<Result<>> ReadBody(http::Exchange& exchange, Consumer consume) {
  const auto encoding = exchange.request.headers.Find("Content-Encoding").value_or("identity");
  if (EqualsIgnoreCase(encoding, "gzip")) {
    co_return co_await ReadGzip(exchange.connection, std::move(consume));
  }
  if (EqualsIgnoreCase(encoding, "identity")) {
    co_return co_await ReadPlain(exchange.connection, std::move(consume));
  }
  co_return Fail(Code::kInvalidArgument, "Content-Encoding must be gzip or identity");
}

Task<Result<>> Receive(http::Exchange& exchange, Store& store) {
  const std::string_view content_type = exchange.request.headers.Get("Content-Type");
  const std::string_view media_type = Trim(Cut(content_type, ';').first);
  if (EqualsIgnoreCase(media_type, "application/octet-stream")) {
    CO_TRY(store.BeginFile(std::nullopt));
    CO_TRY(co_await ReadBody(exchange, std::bind_front(&Store::Write, &store)));
    co_return store.EndPart();
  }
  const std::string boundary = FieldParameter(content_type, "boundary").value_or("");
  if (!EqualsIgnoreCase(media_type, "multipart/form-data") || boundary.empty()) {
    co_return Fail(Code::kInvalidArgument,
                   "Content-Type must be application/octet-stream, or multipart/form-data with a "
                   "boundary");
  }
  MultipartParser parser(boundary, store);
  CO_TRY(co_await ReadBody(exchange, std::bind_front(&MultipartParser::Parse, &parser)));
  co_return parser.Finish();
}

}  // namespace

Task<Result<>> Upload(Sandbox& sandbox, http::Exchange& exchange) {
  Caller caller = CO_TRY(sandbox.CallerNamed(exchange.target.Query("username").value_or("")));
  StringMap metadata = CO_TRY(ParseMetadata(exchange.request.headers));
  Store store(std::move(caller), exchange.target.Query("path"), std::move(metadata));
  CO_TRY(co_await Receive(exchange, store));
  co_return co_await exchange.Reply(http::JsonResponse(200, store.stored()));
}

}  // namespace berth::guest
