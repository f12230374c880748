#include "cli/image.h"

#include <fcntl.h>

#include "cli/api_client.h"

namespace berth::cli {
namespace {

constexpr size_t kBlockBytes = 1 << 20;

Task<Result<int>> Send(std::string name, int input) {
  const ApiClient api = CO_TRY(ApiClient::FromEnvironment());
  const auto connection = CO_TRY(co_await api.client->Acquire());
  connection->BeginRequest({"PUT", "/berth/v1/images/" + http::QueryEscape(name), api.headers},
                           std::nullopt);
  std::string block(kBlockBytes, '\0');
  // If a write fails, the server has refused early, and its reply says why.
  for (bool going = true; going;) {
    const ssize_t size = read(input, block.data(), block.size());
    CO_TRY(Check(size, "read the archive"));
    const std::string_view piece(block.data(), size);
    going = (co_await (size == 0 ? connection->End() : connection->Write(piece))).has_value() &&
            size > 0;
  }
  const int status = CO_TRY(co_await connection->ReadResponse("PUT")).status;
  const json::object image =
      CO_TRY(ApiClient::Parse({status, {}, CO_TRY(co_await connection->ReadAll(kBlockBytes))}));
  fmt::print("Loaded {}.\n", Printable(CO_TRY(Required<std::string>(image, "name"))));
  co_return 0;
}

}  // namespace

Result<int> LoadImage(const std::string& name, const fs::path& file) {
  if (file.empty() && isatty(STDIN_FILENO) == 1) {
    return Fail(Code::kInvalidArgument, "give the archive's file, or pipe `docker save` into this");
  }
  const UniqueFd opened = file.empty() ? UniqueFd() : TRY(Open(file, O_RDONLY));
  return RunToEnd(Send(name, opened ? opened.get() : STDIN_FILENO));
}

}  // namespace berth::cli
