#include "tls/authority.h"

#include <openssl/x509v3.h>

#include "base/random.h"
#include "tls/openssl.h"

namespace berth::tls {
namespace {

constexpr auto kDay = 24h;
constexpr size_t kMaxIssued = 4096;

using Extensions = std::vector<std::pair<int, std::string>>;

void Require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("OpenSSL cannot make a certificate: " + LastError());
}

std::shared_ptr<EVP_PKEY> NewKey() { return {EVP_EC_gen("P-256"), EVP_PKEY_free}; }

// Without an issuer it signs itself.
Credentials Sign(std::shared_ptr<EVP_PKEY> key, std::string_view title, std::chrono::seconds life,
                 const Extensions& extensions, const Credentials* issuer) {
  Credentials made{std::move(key), {X509_new(), X509_free}};
  X509* certificate = made.certificate.get();
  if (issuer == nullptr) issuer = &made;
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate),
                          uint64_t{arc4random()} << 31 | (arc4random() >> 1) | 1);
  X509_gmtime_adj(X509_getm_notBefore(certificate), -kDay / 1s);  // For clocks that are behind.
  X509_gmtime_adj(X509_getm_notAfter(certificate), life / 1s);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                             reinterpret_cast<const unsigned char*>(title.data()), title.size(), -1,
                             0);
  X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate.get()));
  Require(X509_set_pubkey(certificate, made.key.get()) == 1);
  X509V3_CTX context;
  X509V3_set_ctx(&context, issuer->certificate.get(), certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const std::shared_ptr<X509_EXTENSION> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()), X509_EXTENSION_free);
    Require(extension && X509_add_ext(certificate, extension.get(), -1) == 1);
  }
  Require(X509_sign(certificate, issuer->key.get(), EVP_sha256()) > 0);
  return made;
}

std::string ToPem(const Credentials& credentials, bool with_key) {
  const auto output = ReaderOf("");
  PEM_write_bio_X509(output.get(), credentials.certificate.get());
  if (with_key) {
    PEM_write_bio_PrivateKey(output.get(), credentials.key.get(), nullptr, nullptr, 0, nullptr,
                             nullptr);
  }
  char* text = nullptr;
  const size_t size = BIO_get_mem_data(output.get(), &text);
  return {text, size};
}

}  // namespace

Result<Identity> ParseIdentity(std::string_view pem) {
  const auto certificates = ParseCertificates(pem);
  if (certificates.empty()) return Fail(Code::kInvalidArgument, "there is no PEM certificate");
  std::string no_passphrase;  // Or OpenSSL would ask for one on the terminal.
  Credentials identity{
      {PEM_read_bio_PrivateKey(ReaderOf(pem).get(), nullptr, nullptr, no_passphrase.data()),
       EVP_PKEY_free},
      certificates.front(),
      {sk_X509_new_null(), [](auto* chain) { sk_X509_pop_free(chain, X509_free); }}};
  if (!identity.key)
    return Fail(Code::kInvalidArgument, "there is no PEM key without a passphrase");
  if (X509_check_private_key(identity.certificate.get(), identity.key.get()) != 1) {
    return Fail(Code::kInvalidArgument, "the key is not the first certificate's");
  }
  for (size_t i = 1; i < certificates.size(); ++i) {
    X509_add_cert(identity.chain.get(), certificates[i].get(), X509_ADD_FLAG_UP_REF);
  }
  return std::make_shared<Credentials>(std::move(identity));
}

std::string Authority::Generate(std::string_view title, bool only_localhost) {
  Extensions extensions = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                           {NID_key_usage, "critical,keyCertSign,cRLSign"},
                           {NID_subject_key_identifier, "hash"}};
  if (only_localhost) {
    extensions.emplace_back(NID_name_constraints,
                            "critical,permitted;DNS:localhost,permitted;IP:127.0.0.0/255.0.0.0");
  }
  return ToPem(Sign(NewKey(), fmt::format("{} {}", title, RandomId(6)), kDay * 365 * 20, extensions,
                    nullptr),
               /*with_key=*/true);
}

Authority::Authority(Identity root)
    : root_(std::move(root)), leaf_key_(std::make_shared<Credentials>(NewKey())) {}

std::string Authority::Certificate() const { return ToPem(*root_, /*with_key=*/false); }

std::string Authority::FileName() const {
  return fmt::format("{:08x}.0", X509_subject_name_hash(root_->certificate.get()));
}

Identity Authority::Issue(const std::string& name) {
  if (issued_.size() >= kMaxIssued || Now() > cleared_at_ + kDay) {
    issued_.clear();
    cleared_at_ = Now();
  }
  Identity& identity = issued_[name];
  if (identity) return identity;
  const Extensions extensions = {
      {NID_subject_alt_name, "DNS:" + name + (name == "localhost" ? ",IP:127.0.0.1" : "")},
      {NID_basic_constraints, "critical,CA:FALSE"},
      {NID_key_usage, "critical,digitalSignature"},
      {NID_ext_key_usage, "serverAuth"},
      {NID_subject_key_identifier, "hash"},
      {NID_authority_key_identifier, "keyid:always"}};
  identity = std::make_shared<Credentials>(
      Sign(leaf_key_->key, "Issued by Berth", kDay * 30, extensions, root_.get()));
  return identity;
}

}  // namespace berth::tls
