#include "server/surroundings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/random.h"
#include "crypto/digest.h"
#include "server/engine_choice.h"

namespace berth::server {
namespace {

constexpr const char* kSystemAuthorities = "/etc/ssl/certs/ca-certificates.crt";

Result<launch::Template> BaseTemplate(const Settings& settings) {
  const fs::path image = settings.helper.programs / "images/base.erofs";
  struct stat status{};
  TRY(Check(stat(image.c_str(), &status), "scripts/build has not made {}", image.native()));
  // Shaped as a UUID, and the same for as long as the image is.
  const std::string hex = Hex(Sha256(fmt::format("{} {}", status.st_mtime, status.st_size)));
  return launch::Template{
      .id = "base",
      .build_id = fmt::format("{}-{}-8{}-8{}-{}", hex.substr(0, 8), hex.substr(8, 4),
                              hex.substr(12, 3), hex.substr(15, 3), hex.substr(18, 12)),
      .built_at = Time(std::chrono::seconds(status.st_mtime)),
      .size = settings.base_size,
      .max_size = {std::max(settings.max_size.vcpus, settings.base_size.vcpus),
                   std::max(settings.max_size.memory_mib, settings.base_size.memory_mib),
                   settings.base_size.disk_mib},
      .user = "user",
      .warm_up = "python -c 'import json, os, re' && node -e 0 && git --version && ls | cat"};
}

// Says which file an error is about.
template <class T>
Result<T> About(const fs::path& file, Result<T> result) {
  if (result) return result;
  return Fail(Code::kInvalidArgument, "{}: {}", file.native(), result.error().message);
}

// Its lines that are not blank, the same however an editor saved them.
Result<std::string> ReadTyped(const fs::path& file) {
  std::string text = TRY(ReadFile(file));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return Fail(Code::kInvalidArgument, "{} is saved as UTF-16; save it as UTF-8", file.native());
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::ranges::replace(text, '\r', '\n');
  std::string lines;
  for (const auto line : Split(text, '\n')) {
    if (!Trim(line).empty()) lines.append(Trim(line)).append("\n");
  }
  return lines;
}

Result<Keyring> ReadKeys(const Settings& settings, const DataFolder& folder) {
  const fs::path file =
      settings.master_key_file.empty() ? TRY(folder.MasterKeyFile()) : settings.master_key_file;
  return About(file, Keyring::Parse(TRY(ReadTyped(file))));
}

Result<egress::Settings> ReadEgress(const Settings& settings) {
  egress::Settings egress;
  for (const std::string& text : settings.egress_open) {
    auto range = policy::Range::Parse(text);
    if (!range)
      return Fail(Code::kInvalidArgument, "--egress-open '{}' is not an address or a CIDR range",
                  text);
    egress.opened.push_back(std::move(*range));
  }
  for (const std::string& text : settings.egress_resolvers) {
    const auto address = policy::ParseAddress(text);
    const auto endpoint = address ? http::Endpoint(*address, 53) : http::ParseEndpoint(text);
    if (!endpoint)
      return Fail(Code::kInvalidArgument,
                  "--egress-resolver '{}' is not an address, with or without a port", text);
    egress.resolvers.push_back(*endpoint);
  }
  if (egress.resolvers.empty())
    egress.resolvers = egress::Resolver::ServersIn(ReadFile("/etc/resolv.conf").value_or(""));
  if (!settings.egress_proxy.empty())
    egress.proxy = TRY(egress::HttpProxy::Parse(settings.egress_proxy, settings.egress_no_proxy));
  return egress;
}

Result<tls::Trust> ReadTrust(const Settings& settings) {
  std::string pem = TRY(ReadFile(kSystemAuthorities));
  for (const fs::path& file : settings.egress_cas) {
    const std::string more = TRY(ReadTyped(file));
    TRY(About(file, tls::Trust::Parse(more)));
    pem += "\n" + more;
  }
  return tls::Trust::Parse(pem);
}

Result<tls::Identity> ReadIdentity(const Settings& settings) {
  if (settings.tls_certificate.empty()) return nullptr;
  const std::string key = settings.tls_key.empty() ? "" : TRY(ReadTyped(settings.tls_key));
  return About(settings.tls_certificate,
               tls::ParseIdentity(TRY(ReadTyped(settings.tls_certificate)) + "\n" + key));
}

}  // namespace

Result<Surroundings> Surroundings::Read(const Settings& settings, const DataFolder& folder,
                                        const http::Endpoint& listening) {
  if (!settings.domain.empty() && !policy::HostAndPort::Parse(settings.domain, 443)) {
    return Fail(Code::kInvalidArgument, "--domain '{}' is not a host name, with or without a port",
                settings.domain);
  }
  return Surroundings{
      TRY(BaseTemplate(settings)),
      CheckKvm(TRY(ReadFile("/proc/cpuinfo")), "/dev/kvm"),
      TRY(ReadFile("/proc/sys/kernel/random/boot_id")),
      settings.domain.empty() ? fmt::format("localhost:{}", listening.port()) : settings.domain,
      TRY(ReadKeys(settings, folder)),
      TRY(ReadEgress(settings)),
      TRY(ReadTrust(settings)),
      TRY(ReadIdentity(settings)),
      TRY(Open(folder.path() / "localhost-ca.pem", O_WRONLY | O_CREAT | O_NOFOLLOW, 0644))};
}

}  // namespace berth::server
