#include "ingress/envd.h"

#include <algorithm>

namespace berth::ingress {
namespace {

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](auto known) { return EqualsIgnoreCase(name, known); });
}

bool HasPrefix(std::string_view text, std::string_view prefix) {
  return EqualsIgnoreCase(text.substr(0, prefix.size()), prefix);
}

bool PassesToGuest(std::string_view name, std::string_view value) {
  // Basic names the guest's user. Any other scheme carries a credential.
  if (EqualsIgnoreCase(name, "Authorization")) return HasPrefix(value, "Basic ");
  return HasPrefix(name, "Connect-") || HasPrefix(name, "X-Metadata-") ||
         IsOneOf(name, {"Content-Type", "Content-Encoding", "Accept-Encoding", "Range", "If-Range",
                        "Keepalive-Ping-Interval"});
}

bool PassesFromGuest(std::string_view name, std::string_view) {
  return IsOneOf(name, {"Content-Type", "Content-Encoding", "Content-Disposition", "Content-Range",
                        "Accept-Ranges", "Last-Modified"});
}

}  // namespace

bool IsEnvdPath(std::string_view path) {
  for (const std::string_view service : {"/process.Process/", "/filesystem.Filesystem/"}) {
    if (path.starts_with(service)) {
      return std::ranges::all_of(path.substr(service.size()),
                                 [](unsigned char letter) { return std::isalpha(letter) != 0; });
    }
  }
  return path == "/health" || path == "/envs" || path == "/files";
}

http::RequestHead ForGuest(http::RequestHead request, const http::Target& target) {
  request.headers.Keep(PassesToGuest);
  request.headers.Add("Host", "localhost");
  request.target = target.path;
  char separator = '?';
  for (const std::string_view name : {"path", "username"}) {
    if (const auto value = target.Query(name)) {
      request.target +=
          fmt::format("{}{}={}", std::exchange(separator, '&'), name, http::QueryEscape(*value));
    }
  }
  return request;
}

Result<> EnvdFilter::OnReplyHead(http::ResponseHead& head, std::optional<uint64_t>&) {
  status_ = head.status;
  head.headers.Keep(PassesFromGuest);
  return {};
}

Task<Result<>> EnvdFilter::SendReplyBody(http::Connection& client, std::string_view piece,
                                         bool last) {
  OnReplyBody(status_, piece, last);
  return Filter::SendReplyBody(client, piece, last);
}

}  // namespace berth::ingress
