#include "egress/sigv4.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <ranges>

#include "base/random.h"
#include "crypto/digest.h"

namespace berth::egress {
namespace {

// S3 signs the path as it is sent. Every other service tidies it, and escapes it a second time.
std::string CanonicalPath(std::string_view path, bool s3) {
  if (s3) return std::string(path);
  const std::string tidy = std::filesystem::path(path).lexically_normal();
  return boost::algorithm::replace_all_copy(http::QueryEscape(tidy), "%2F", "/");
}

Result<std::string> CanonicalQuery(std::string_view query) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto pair : Split(query, '&')) {
    const auto [name, value] = Cut(pair, '=');
    pairs.emplace_back(http::QueryEscape(TRY(http::QueryUnescape(name))),
                       http::QueryEscape(TRY(http::QueryUnescape(value))));
  }
  std::ranges::sort(pairs);
  std::string text;
  for (const auto& [name, value] : pairs)
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  return text;
}

// The lines, and the list of their names.
std::pair<std::string, std::string> CanonicalHeaders(const http::Headers& headers) {
  std::map<std::string, std::vector<std::string>> chosen;
  for (const auto& [field, value] : headers) {
    const std::string name = Lower(field);
    if (name == "host" || name == "content-type" || name == "content-md5" ||
        name.starts_with("x-amz-")) {
      chosen[name].push_back(fmt::to_string(fmt::join(Split(Trim(value), ' '), " ")));
    }
  }
  std::string lines;
  for (const auto& [name, values] : chosen)
    lines += fmt::format("{}:{}\n", name, fmt::join(values, ","));
  return {lines, fmt::to_string(fmt::join(std::views::keys(chosen), ";"))};
}

}  // namespace

Result<std::string> SignForAws(http::RequestHead& request, std::string_view payload_hash,
                               const AwsCredentials& credentials, Time now) {
  std::string moment = FormatTime(now).substr(0, 19) + 'Z';
  std::erase_if(moment, [](char letter) { return letter == '-' || letter == ':'; });
  const bool s3 = credentials.service.starts_with("s3");
  http::Headers& headers = request.headers;
  headers.Set("X-Amz-Date", moment);
  headers.Erase("X-Amz-Security-Token");
  if (!credentials.session_token.empty())
    headers.Add("X-Amz-Security-Token", credentials.session_token);
  if (s3) headers.Set(kPayloadHashField, payload_hash);

  const auto [path, query] = Cut(request.target, '?');
  const auto [lines, names] = CanonicalHeaders(headers);
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, CanonicalPath(path, s3),
                  TRY(CanonicalQuery(query)), lines, names, payload_hash);
  const std::array<std::string, 4> steps = {moment.substr(0, 8), credentials.region,
                                            credentials.service, "aws4_request"};
  std::string key = "AWS4" + credentials.secret_key;
  for (const std::string& step : steps) key = HmacSha256(key, step);
  const std::string scope = fmt::to_string(fmt::join(steps, "/"));
  std::string signature = Hex(HmacSha256(
      key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", moment, scope, Hex(Sha256(canonical)))));
  headers.Set("Authorization",
              fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                          credentials.access_key_id, scope, names, signature));
  return signature;
}

}  // namespace berth::egress
