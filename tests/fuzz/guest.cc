// What berth-guest reads: requests, uploads, accounts and /proc. No process is ever started.
#include "fuzz.h"
#include "guest/files/download.h"
#include "guest/files/metadata.h"
#include "guest/files/multipart.h"
#include "guest/process/methods.h"
#include "guest/process/procfs.h"
#include "guest/process/requests.h"

namespace berth::fuzz {
namespace {

struct PartList final : guest::MultipartParser::Receiver {
  Result<> BeginPart(std::string_view disposition) override {
    parts.push_back(guest::FieldParameter(disposition, "filename").value_or("") + "\n");
    return {};
  }
  Result<> Write(std::string_view content) override {
    parts.back() += content;
    return {};
  }
  Result<> EndPart() override { return {}; }

  std::vector<std::string> parts;
};

std::optional<std::vector<std::string>> PartsOf(std::string_view body, size_t piece_size) {
  PartList list;
  guest::MultipartParser parser("b", list);
  for (const std::string& piece : Pieces(body, piece_size)) {
    if (!parser.Parse(piece)) return std::nullopt;
  }
  return parser.Finish() ? std::optional(list.parts) : std::nullopt;
}

void CheckByteRange(std::string_view field) {
  for (const uint64_t size : {uint64_t{0}, uint64_t{1}, uint64_t{1000}, uint64_t{INT64_MAX}}) {
    const auto range = guest::ParseRange(field, size);
    REQUIRE(!range || (range->offset <= size && range->size <= size - range->offset));
  }
}

void CheckAccounts(std::string_view input) {
  const guest::Accounts accounts(input, input);
  const auto user = accounts.Resolve(Cut(input, '\n').first);
  if (user) REQUIRE(user->home.starts_with('/') && user->groups.front() == user->gid);
  const id_t free = accounts.FreeId(1000);
  REQUIRE(accounts.UserName(free) == std::to_string(free));
}

guest::Sandbox& GuestSandbox() {
  static guest::Sandbox sandbox(Scratch());
  return sandbox;
}

void CheckStart(const json::object& message) {
  std::ignore = guest::ParseSize(message);
  const guest::Caller caller{.user = {.home = "/home/user"}};
  if (const auto program = guest::ParseProgram(message, caller, GuestSandbox())) {
    const std::string& folder = program->directory;
    REQUIRE(folder.starts_with('/') && !folder.contains('\0'));
  }
}

// The table stays empty, so a call finds no process once it has been read.
void CheckCalls(std::string_view requests) {
  static const auto table = guest::ProcessTable::Create(Loop().get_executor()).value();
  static const guest::Routes routes = guest::ProcessRoutes(GuestSandbox(), *table, nullptr);
  Serve(requests, [](http::Exchange& exchange) -> Task<Result<>> {
    CO_TRY(guest::ParseMetadata(exchange.request.headers));
    CO_TRY(GuestSandbox().CallerOf(exchange.request));
    const auto route = routes.find("POST " + exchange.target.path);
    if (route == routes.end() || route->first.ends_with("/Start")) {
      co_return co_await exchange.Reply({404});
    }
    co_return co_await route->second(exchange);
  });
}

void FuzzGuest(std::string_view input) {
  if (input.starts_with("POST ")) return CheckCalls(input);
  REQUIRE(PartsOf(input, SIZE_MAX) == PartsOf(input, PieceSize(input)));
  CheckByteRange(input);
  CheckAccounts(input);
  if (const auto status = guest::ParseProcessStatus(1, std::string(input))) {
    REQUIRE(status->resident_bytes >= 0);
  }
  if (const auto message = ParseObject(input)) CheckStart(*message);
}
FUZZ_TARGET(guest, FuzzGuest);

}  // namespace
}  // namespace berth::fuzz
