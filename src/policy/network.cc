#include "policy/network.h"

#include <boost/algorithm/string/replace.hpp>

#include "wire/guest.h"

namespace berth::policy {
namespace {

constexpr size_t kMaxEntries = 1000;
constexpr size_t kMaxRules = 100;
constexpr size_t kMaxHeaders = 20;
constexpr size_t kMaxPlaceholders = 40;  // Of one host. Each is looked up for every request.
constexpr size_t kMaxHeaderNameBytes = 64;
constexpr size_t kMaxHeaderValueBytes = 8192;
constexpr size_t kMaxSocksFieldBytes = 255;
constexpr size_t kMaxProxyBytes = 256 * 1024;

constexpr std::array kEgressFields = {"allowOut",    "denyOut",    "rules",
                                      "egressProxy", "dnsServers", "allow_internet_access"};
constexpr std::array kOtherFields = {"allowPublicTraffic", "exposeLocalhostPorts",
                                     "maskRequestHost", "httpsPorts", "passThroughHosts"};

template <class... Args>
Failure Invalid(fmt::format_string<Args...> format, Args&&... args) {
  return Fail(Code::kInvalidArgument, format, std::forward<Args>(args)...);
}

// Unknown fields are ignored, as E2B's API grows. But a misspelt one would leave a sandbox open.
Result<> CheckSpelling(const json::object& given) {
  const auto plain = [](std::string_view name) {
    std::string letters = Lower(name);
    std::erase_if(letters,
                  [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
    if (letters.ends_with('s')) letters.pop_back();
    return letters;
  };
  if (given.contains("network"))
    return Invalid("the network's settings must not be inside another 'network'");
  for (const auto& field : given) {
    const std::string_view name = field.key();
    for (const auto known : {std::span<const char* const>(kEgressFields), {kOtherFields}}) {
      for (const std::string_view right : known) {
        if (name != right && plain(name) == plain(right))
          return Invalid("'{}' must be spelt '{}'", name, right);
      }
    }
  }
  return {};
}

Result<std::vector<std::string>> Entries(const json::object& object, std::string_view field) {
  auto entries = TRY(OptionalOr<std::vector<std::string>>(object, field));
  if (entries.size() > kMaxEntries)
    return Invalid("'{}' has more than {} entries", field, kMaxEntries);
  for (std::string& entry : entries) entry = std::string(Trim(entry));
  return entries;
}

Result<> ParseDestinations(const json::object& settings, Policy& policy) {
  for (const std::string& entry : TRY(Entries(settings, "allowOut"))) {
    if (auto range = Range::Parse(entry)) {
      policy.allowed_ranges.push_back(std::move(*range));
    } else if (auto pattern = entry == "*" ? entry : ParsePattern(entry)) {
      policy.allowed_names.push_back(std::move(*pattern));
    } else {
      return Invalid(
          "'allowOut' entry '{}' is not an address, a CIDR range, a host name or '*.name'", entry);
    }
  }
  std::vector<std::string> denied = TRY(Entries(settings, "denyOut"));
  if (!TRY(OptionalOr<bool>(settings, "allow_internet_access", true)))
    denied.emplace_back("0.0.0.0/0");
  for (const std::string& entry : denied) {
    auto range = Range::Parse(entry);
    if (!range) return Invalid("'denyOut' entry '{}' is not an address or a CIDR range", entry);
    policy.denied_ranges.push_back(std::move(*range));
  }
  if (!policy.allowed_names.empty() && !policy.IsAllowList()) {
    return Invalid("'allowOut' has the name '{}', so 'denyOut' must have 0.0.0.0/0",
                   policy.allowed_names.front());
  }
  const auto servers = TRY(Entries(settings, "dnsServers"));
  for (const std::string& entry : servers) {
    const auto address = ParseAddress(entry);
    if (!address || !address->is_v4())
      return Invalid("'dnsServers' entry '{}' is not an IPv4 address", entry);
  }
  policy.has_dns_servers = !servers.empty() || !settings.contains("dnsServers");
  return {};
}

Result<std::vector<Piece>> ParsePieces(std::string_view value) {
  constexpr std::string_view kOpening = "${e2b.";
  std::vector<Piece> pieces;
  for (size_t at = 0; (at = value.find(kOpening)) != value.npos;) {
    if (at > 0) pieces.push_back({Piece::kText, std::string(value.substr(0, at))});
    value.remove_prefix(at + kOpening.size());
    const auto [inside, rest] = Cut(value, '}');
    const auto [kind, name] = Cut(inside, '.');
    if (kind == "identity")
      return Fail(Code::kUnimplemented, "Berth does not support identity tokens yet");
    const bool randomized = name.starts_with("v2.");
    const std::string_view key = name.substr(randomized ? 3 : 0);
    if (inside == value || kind != "secrets" || !IsWord(key, "-_")) {
      return Invalid("has a malformed placeholder; it must read ${{e2b.secrets.<name>}}");
    }
    pieces.push_back(randomized ? Piece{Piece::kRandomizedSecret, std::string(key)}
                                : Piece{Piece::kNamedSecret, Lower(key)});
    value = rest;
  }
  if (!value.empty()) pieces.push_back({Piece::kText, std::string(value)});
  return pieces;
}

Result<HeaderRule> ParseHeader(const std::string& name, std::string_view value) {
  // These say where a request goes, or where it ends.
  constexpr std::array kReserved = {"host",       "content-length", "transfer-encoding",
                                    "connection", "upgrade",        "expect"};
  if (name.size() > kMaxHeaderNameBytes || !IsWord(name, "!#$%&'*+-.^_`|~")) {
    return Invalid("is not a header name of up to {} characters", kMaxHeaderNameBytes);
  }
  if (std::ranges::contains(kReserved, Lower(name)) || OverridesRequestLine(name))
    return Invalid("cannot be set by a rule");
  if (value.size() > kMaxHeaderValueBytes)
    return Invalid("is longer than {} bytes", kMaxHeaderValueBytes);
  if (!FitsInHeader(value)) return Invalid("has a line break or another control character");
  return HeaderRule{name, std::string(Trim(value)), TRY(ParsePieces(Trim(value)))};
}

Result<HostRule> ParseRule(std::string_view host, const json::value& list) {
  const auto pattern = ParsePattern(host);
  if (!pattern) return Invalid("'rules' key '{}' is not a host name or '*.name'", host);
  const json::array* entries = list.if_array();
  if (entries == nullptr || entries->size() > 1 ||
      (!entries->empty() && !entries->front().is_object())) {
    return Invalid("'rules' for '{}' must be a list of one object", host);
  }
  HostRule rule{*pattern};
  if (entries->empty()) return rule;
  const auto transform = TRY(OptionalOr<json::object>(entries->front().get_object(), "transform"));
  if (entries->front().get_object().size() > entries->front().get_object().count("transform") ||
      transform.size() > transform.count("headers")) {
    return Invalid(R"('rules' for '{}' must read [{{"transform":{{"headers":{{...}}}}}}])", host);
  }
  const auto headers = TRY(OptionalOr<StringMap>(transform, "headers"));
  if (headers.size() > kMaxHeaders)
    return Invalid("'rules' for '{}' has more than {} headers", host, kMaxHeaders);
  size_t placeholders = 0;
  for (const auto& [name, value] : headers) {
    const auto same = [&](const HeaderRule& other) { return EqualsIgnoreCase(other.name, name); };
    auto header = std::ranges::any_of(rule.headers, same) ? Invalid("is there twice")
                                                          : ParseHeader(name, value);
    if (!header && header.error().code == Code::kInvalidArgument) {
      return Invalid("header '{}' of the rule for '{}' {}", name, host, header.error().message);
    }
    const auto& pieces = rule.headers.emplace_back(TRY(std::move(header))).pieces;
    placeholders += pieces.size() - std::ranges::count(pieces, Piece::kText, &Piece::kind);
  }
  if (placeholders > kMaxPlaceholders)
    return Invalid("'rules' for '{}' has more than {} placeholders", host, kMaxPlaceholders);
  return rule;
}

Result<std::vector<HostRule>> ParseRules(const json::object& settings) {
  std::vector<HostRule> rules;
  for (const auto& [host, list] : TRY(OptionalOr<json::object>(settings, "rules"))) {
    if (rules.size() == kMaxRules) return Invalid("'rules' has more than {} hosts", kMaxRules);
    HostRule rule = TRY(ParseRule(host, list));
    if (std::ranges::contains(rules, rule.pattern, &HostRule::pattern)) {
      return Invalid("'rules' has '{}' twice", rule.pattern);
    }
    rules.push_back(std::move(rule));
  }
  return rules;
}

Result<SocksProxy> ParseSocks(const json::object& given) {
  // It is kept whole, with any fields that are unknown.
  if (Serialize(given).size() > kMaxProxyBytes)
    return Invalid("'egressProxy' is larger than {} KiB", kMaxProxyBytes / 1024);
  const auto address = HostAndPort::Parse(TRY(Required<std::string>(given, "address")));
  if (!address) return Invalid("the 'address' of 'egressProxy' must read host:port");
  const auto tls = TRY(OptionalOr<json::object>(given, "tls"));
  SocksProxy proxy{*address,
                   TRY(OptionalOr<std::string>(given, "username")),
                   TRY(OptionalOr<std::string>(given, "password")),
                   TRY(OptionalOr<bool>(tls, "enabled")),
                   TRY(OptionalOr<std::string>(tls, "serverName")),
                   TRY(OptionalOr<std::string>(tls, "caCert"))};
  if (std::max(proxy.username.size(), proxy.password.size()) > kMaxSocksFieldBytes) {
    return Invalid("the 'username' and 'password' of 'egressProxy' may have {} bytes each",
                   kMaxSocksFieldBytes);
  }
  if (!proxy.tls && !(proxy.server_name + proxy.ca_certificates).empty()) {
    return Invalid("the 'tls' of 'egressProxy' has settings, but is not enabled");
  }
  if (proxy.server_name.empty()) proxy.server_name = address->host;
  if (!ParseName(proxy.server_name) && !ParseAddress(proxy.server_name)) {
    return Invalid("the 'serverName' of 'egressProxy' is not a host name");
  }
  if (!proxy.ca_certificates.empty() &&
      !proxy.ca_certificates.contains("-----BEGIN CERTIFICATE-----")) {
    return Invalid("the 'caCert' of 'egressProxy' is not a PEM certificate");
  }
  return proxy;
}

Result<> ParseIngress(Network& network) {
  const json::object& settings = network.settings;
  network.public_traffic = TRY(OptionalOr<bool>(settings, "allowPublicTraffic", true));
  network.expose_localhost = TRY(OptionalOr<bool>(settings, "exposeLocalhostPorts", true));
  network.host_mask = TRY(OptionalOr<std::string>(settings, "maskRequestHost"));
  if (!network.host_mask.empty() && !HostAndPort::Parse(network.MaskedHost(1), 1)) {
    return Invalid("'maskRequestHost' '{}' is not a host, with or without a port",
                   network.host_mask);
  }
  const auto ports = TRY(OptionalOr<json::array>(settings, "httpsPorts"));
  if (ports.size() > kMaxEntries)
    return Invalid("'httpsPorts' has more than {} entries", kMaxEntries);
  for (const json::value& port : ports) {
    const int64_t number = port.is_int64() ? port.get_int64() : 0;
    if (number < 1 || number > UINT16_MAX || number == wire::kGuestPort) {
      return Invalid("'httpsPorts' entry {} is not a port other than {}", Serialize(port),
                     wire::kGuestPort);
    }
    network.https_ports.push_back(number);
  }
  return {};
}

}  // namespace

bool OverridesRequestLine(std::string_view header_name) {
  constexpr std::array kNames = {"x-http-method-override", "x-http-method", "x-method-override",
                                 "x-original-url", "x-rewrite-url"};
  std::string name = Lower(header_name);
  std::ranges::replace(name, '_', '-');
  return std::ranges::contains(kNames, name);
}

bool FitsInHeader(std::string_view value) {
  return std::ranges::none_of(value,
                              [](uint8_t byte) { return std::iscntrl(byte) && byte != '\t'; });
}

Result<std::vector<std::string>> ParsePatterns(const json::object& object, std::string_view field) {
  std::vector<std::string> patterns;
  for (const std::string& entry : TRY(Entries(object, field))) {
    auto pattern = ParsePattern(entry);
    if (!pattern) return Invalid("'{}' entry '{}' is not a host name or '*.name'", field, entry);
    patterns.push_back(std::move(*pattern));
  }
  return patterns;
}

Result<Network> Network::Parse(const json::object& given) {
  TRY(CheckSpelling(given));
  Network network;
  for (const auto& [name, value] : given) {
    const std::string_view field = name;
    if (!value.is_null() && (std::ranges::contains(kEgressFields, field) ||
                             std::ranges::contains(kOtherFields, field))) {
      network.settings[name] = value;
    }
  }
  Policy& egress = network.egress;
  TRY(ParseDestinations(network.settings, egress));
  egress.rules = TRY(ParseRules(network.settings));
  egress.pass_through = TRY(ParsePatterns(network.settings, "passThroughHosts"));
  if (const auto proxy = TRY(Optional<json::object>(network.settings, "egressProxy"))) {
    egress.socks = TRY(ParseSocks(*proxy));
  }
  TRY(ParseIngress(network));
  return network;
}

Result<Network> Network::Updated(const json::object& update) const {
  TRY(CheckSpelling(update));
  const json::object present = Public();
  for (const char* field : kOtherFields) {
    const json::value* wanted = update.if_contains(field);
    if (wanted != nullptr && !wanted->is_null() &&
        (!present.contains(field) || present.at(field) != *wanted)) {
      return Invalid("'{}' cannot be changed by this call", field);
    }
  }
  json::object next = settings;
  for (const char* field : kEgressFields)
    next[field] = update.contains(field) ? update.at(field) : nullptr;
  return Parse(next);
}

json::object Network::Public() const {
  json::object shown = settings;
  for (const char* elsewhere : {"allow_internet_access", "passThroughHosts"})
    shown.erase(elsewhere);
  shown["allowPublicTraffic"] = public_traffic;
  if (egress.socks) shown["egressProxy"].get_object().erase("password");
  if (!shown.contains("rules")) return shown;
  json::object& rules = shown["rules"].emplace_object();
  for (const HostRule& rule : egress.rules) {
    json::object headers;
    for (const HeaderRule& header : rule.headers) {
      if (!header.randomized()) headers[header.name] = header.value;
    }
    rules[rule.pattern].emplace_array().push_back(
        json::object{{"transform", json::object{{"headers", headers}}}});
  }
  return shown;
}

bool Network::allows_internet() const {
  return OptionalOr<bool>(settings, "allow_internet_access", true).value_or(true);
}

std::string Network::MaskedHost(uint16_t port) const {
  return boost::algorithm::replace_all_copy(host_mask, "${PORT}", std::to_string(port));
}

}  // namespace berth::policy
