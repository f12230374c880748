#include "secrets/vault.h"

#include "base/log.h"
#include "base/random.h"
#include "crypto/digest.h"

namespace berth::secrets {
namespace {

using records::SecretRecord;

constexpr std::string_view kEgressAuthority = "the egress CA";
constexpr std::string_view kLocalhostAuthority = "the localhost CA";
constexpr std::string_view kNodeAuthority = "the nodes' CA";
constexpr std::string_view kSigningKey = "the signing key";
constexpr std::string_view kNetwork = "a sandbox's network settings";

}  // namespace

Task<Result<>> Vault::Renew(std::string node) {
  size_t renewed = 0;
  for (const auto name : {kEgressAuthority, kLocalhostAuthority, kNodeAuthority, kSigningKey}) {
    std::string sealed = CO_TRY(records_.Setting(name));
    if (!CO_TRY(keys_.Renew(sealed, name))) continue;
    CO_TRY(records_.SetSetting(name, sealed));
    ++renewed;
  }
  for (SecretRecord& secret : CO_TRY(records_.AllSecrets())) {
    if (!CO_TRY(keys_.Renew(secret.sealed, secret.id))) continue;
    CO_TRY(records_.PutSecret(secret));
    ++renewed;
  }
  for (records::SandboxRecord& sandbox : CO_TRY(records_.LiveSandboxes(node))) {
    if (!CO_TRY(keys_.Renew(sandbox.network, kNetwork))) continue;
    CO_TRY(records_.PutSandbox(sandbox));
    ++renewed;
  }
  for (records::WebhookRecord& webhook : CO_TRY(records_.webhooks().All())) {
    if (!CO_TRY(keys_.Renew(webhook.sealed, webhook.id))) continue;
    CO_TRY(records_.webhooks().Put(webhook));
    ++renewed;
  }
  const std::string fresh = keys_.Seal(RandomBytes(32), kSigningKey);
  signing_key_ = CO_TRY(keys_.Open(CO_TRY(records_.SettingOr(kSigningKey, fresh)), kSigningKey));
  if (renewed == 0) co_return Ok();
  CO_TRY(co_await EraseOld());
  LogInfo("{} records are now under the first master key; {}", renewed,
          node.empty() ? "the other keys can be deleted"
                       : "keep the others until every node has restarted twice with it first");
  co_return Ok();
}

Task<Result<>> Vault::EraseOld() {
  CO_TRY(co_await records_.Sync());
  co_return records_.Scrub();
}

Task<Result<SecretRecord>> Vault::Put(SecretRecord record, Secret secret) {
  record.sealed = keys_.Seal(Serialize(secret.fields), record.id);
  record.updated_at = Now();
  if (++record.version == 1) record.created_at = record.updated_at;
  CO_TRY(records_.PutSecret(record));
  CO_TRY(co_await (record.version == 1 ? records_.Sync() : EraseOld()));
  co_return record;
}

Task<Result<>> Vault::Delete(std::string id) {
  CO_TRY(records_.DeleteSecret(id));
  co_return co_await EraseOld();
}

Result<Secret> Vault::Open(const SecretRecord& record) const {
  return Secret::Parse(TRY(ParseObject(TRY(keys_.Open(record.sealed, record.id)))));
}

Result<std::optional<SecretRecord>> Vault::Resolve(std::string_view tenant,
                                                   const policy::Piece& placeholder) {
  if (placeholder.kind == policy::Piece::kRandomizedSecret)
    return records_.FindSecretByToken(tenant, placeholder.text);
  auto found = TRY(records_.FindSecret(tenant, placeholder.text));
  if (found && (!found->token.empty() || found->name != placeholder.text)) found.reset();
  return found;
}

std::string Vault::Seal(const policy::Network& network) const {
  return network.settings.empty() ? "" : keys_.Seal(Serialize(network.settings), kNetwork);
}

Result<policy::Network> Vault::OpenNetwork(std::string_view sealed) const {
  if (sealed.empty()) return policy::Network();
  return policy::Network::Parse(TRY(ParseObject(TRY(keys_.Open(sealed, kNetwork)))));
}

void Vault::GiveKey(records::WebhookRecord& webhook) const {
  webhook.sealed = keys_.Seal(RandomBytes(32), webhook.id);
}

Result<std::string> Vault::KeyOf(const records::WebhookRecord& webhook) const {
  return keys_.Open(webhook.sealed, webhook.id);
}

Result<tls::Authority> Vault::EgressAuthority() {
  return Authority(kEgressAuthority, "Berth egress CA", /*only_localhost=*/false);
}

Result<tls::Authority> Vault::LocalhostAuthority() {
  return Authority(kLocalhostAuthority, "Berth localhost CA", /*only_localhost=*/true);
}

Result<tls::Authority> Vault::NodeAuthority() {
  return Authority(kNodeAuthority, "Berth node CA", /*only_localhost=*/false);
}

std::string Vault::KeyFor(std::string_view purpose) const {
  return Hex(HmacSha256(signing_key_, purpose));
}

Result<tls::Authority> Vault::Authority(std::string_view setting, std::string_view title,
                                        bool only_localhost) {
  std::string sealed = TRY(records_.Setting(setting));
  if (sealed.empty()) {
    sealed = keys_.Seal(tls::Authority::Generate(title, only_localhost), setting);
    sealed = TRY(records_.SettingOr(setting, sealed));  // Another node may have been first.
  }
  return tls::Authority(TRY(tls::ParseIdentity(TRY(keys_.Open(sealed, setting)))));
}

}  // namespace berth::secrets
