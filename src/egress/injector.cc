#include "egress/injector.h"

#include "base/base64.h"
#include "base/log.h"
#include "base/random.h"
#include "crypto/digest.h"
#include "egress/sigv4.h"

namespace berth::egress {
namespace {

using policy::Piece;
using secrets::Secret;

// Only for a client that does not give its body's hash.
constexpr size_t kMaxSignedBodyBytes = 16 << 20;
constexpr size_t kSmallBodyBytes = 128 * 1024;
// Of one rule. A request holds them, in several spellings, until it ends.
constexpr size_t kMaxSecretsBytes = 128 * 1024;

std::string BasicPair(const Secret& secret) {
  return Base64Encode(secret.Text("username") + ":" + secret.value);
}

Task<Result<>> Sign(const Secret& secret, http::Exchange& exchange, Injection& injection) {
  std::string hash(exchange.request.headers.Get(kPayloadHashField));
  if (hash.starts_with("STREAMING-AWS4")) {
    co_return Fail(Code::kInvalidArgument,
                   "a body with signed chunks cannot be signed again; turn chunk signing off");
  }
  if (hash.empty()) {
    if (exchange.connection.incoming().content_length.value_or(UINT64_MAX) > kSmallBodyBytes) {
      injection.turn = co_await injection.large_bodies->Take();
    }
    injection.body = CO_TRY(co_await exchange.connection.ReadAll(kMaxSignedBodyBytes));
    hash = Hex(Sha256(*injection.body));
  }
  const AwsCredentials credentials{secret.Text("accessKeyId"), secret.value,
                                   secret.Text("sessionToken"), secret.Text("region"),
                                   secret.Text("service")};
  // For a few minutes, the signature would let anybody repeat the request.
  injection.masker.Add(CO_TRY(SignForAws(exchange.request, hash, credentials, Now())));
  co_return Ok();
}

bool SendsExactly(const http::Headers& headers, const policy::HeaderRule& rule) {
  const auto named = [&](const auto& field) { return EqualsIgnoreCase(field.first, rule.name); };
  return std::ranges::count_if(headers, named) == 1 &&
         SecretsEqual(headers.Get(rule.name), rule.value);
}

}  // namespace

Result<Injector::Found> Injector::Find(std::string_view tenant, const Piece& placeholder,
                                       Masker& masker) {
  const auto record = vault_.Resolve(tenant, placeholder);
  if (record && !*record) {
    return Fail(Code::kNotFound, "the secret {} does not exist, or has another placeholder",
                placeholder.kind == Piece::kNamedSecret ? "'" + placeholder.text + "'"
                                                        : "of a randomized placeholder");
  }
  auto secret = record ? vault_.Open(**record) : Failure(record.error());
  if (!secret) {
    LogError("{}", secret.error().message);
    return Fail(Code::kInternal, "the server cannot read a secret");
  }
  masker.Add(secret->value);
  masker.Add(secret->Text("sessionToken"));
  if (secret->kind == Secret::Kind::kBasic) masker.Add(BasicPair(*secret));
  for (const std::string& token : tokens_.Known((*record)->id)) masker.Add(token);
  return Found{**record, std::move(*secret)};
}

Task<Result<std::string>> Injector::Expand(const Found& found, Injection& injection) {
  std::string text =
      found.secret.kind == Secret::Kind::kBasic ? BasicPair(found.secret) : found.secret.value;
  if (found.secret.kind == Secret::Kind::kOauth) {
    text = CO_TRY(co_await tokens_.Get(found.record, found.secret));
    injection.masker.Add(text);
    injection.tokens_of.push_back(found.record.id);
  }
  if (found.secret.kind == Secret::Kind::kAws) {
    co_return Fail(Code::kInvalidArgument,
                   "the AWS secret '{}' must be the whole of an Authorization header",
                   found.record.name);
  }
  if (!policy::FitsInHeader(text)) {
    co_return Fail(Code::kInvalidArgument,
                   "the secret '{}' has a line break or another control character",
                   found.record.name);
  }
  co_return text;
}

Task<Result<>> Injector::Apply(const policy::HostRule& rule, std::string_view host,
                               http::Exchange& exchange, Injection& injection) {
  http::RequestHead& request = exchange.request;
  std::optional<Secret> signer;
  size_t secrets_bytes = 0;
  for (const policy::HeaderRule& header : rule.headers) {
    const bool asked_for = !header.randomized() || SendsExactly(request.headers, header);
    const bool sent = request.headers.Find(header.name).has_value();
    request.headers.Erase(header.name);
    std::vector<Found> secrets;
    for (const Piece& piece : header.pieces) {
      if (piece.kind == Piece::kText) continue;
      auto found = Find(injection.tenant, piece, injection.masker);
      if (found) secrets_bytes += found->secret.value.size();
      if (secrets_bytes > kMaxSecretsBytes)
        co_return Fail(Code::kInvalidArgument,
                       "the secrets of this host's rule are larger than 128 KiB together");
      if (found || asked_for) secrets.push_back(CO_TRY(std::move(found)));
    }
    if (!asked_for && !sent) continue;
    const bool admitted = asked_for && std::ranges::all_of(secrets, [&](const Found& found) {
                            return found.secret.binding.Admits(host, request);
                          });
    for (const Found& found : secrets)
      (admitted ? injection.used : injection.withheld).push_back(found.record.name);
    if (!admitted) continue;
    if (header.pieces.size() == 1 && secrets.size() == 1 &&
        secrets.front().secret.kind == Secret::Kind::kAws &&
        EqualsIgnoreCase(header.name, "Authorization")) {
      signer = std::move(secrets.front().secret);
      continue;
    }
    std::string value;
    auto next = secrets.begin();
    for (const Piece& piece : header.pieces) {
      value +=
          piece.kind == Piece::kText ? piece.text : CO_TRY(co_await Expand(*next++, injection));
    }
    request.headers.Add(header.name, value);
  }
  // Last, as it covers other headers.
  if (signer) CO_TRY(co_await Sign(*signer, exchange, injection));
  co_return Ok();
}

void Injector::NoteStatus(const Injection& injection, int status) {
  if (status != 401) return;
  for (const std::string& id : injection.tokens_of) tokens_.Doubt(id);
}

}  // namespace berth::egress
