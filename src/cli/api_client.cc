#include "cli/api_client.h"

#include <netdb.h>

#include <boost/json/parse.hpp>

#include "cli/config.h"
#include "cli/serve.h"
#include "launch/command.h"
#include "tls/handshake.h"

namespace berth::cli {
namespace {

constexpr size_t kBlockBytes = 1 << 20;
constexpr size_t kMaxReplyBytes = 256 << 20;
constexpr auto kConnectTime = 10s;

std::string Variable(const char* name, const char* fallback = "") {
  const char* value = getenv(name);
  return std::string(Trim(value != nullptr && *value != '\0' ? value : fallback));
}

// The address and the key. A file's key never goes to an address from elsewhere.
Result<std::pair<std::string, std::string>> FindServer(const Arguments& arguments) {
  const bool named = arguments.Has("env-file");
  const std::string url = named ? "" : Variable("E2B_API_URL");
  const std::string key = named ? "" : Variable("E2B_API_KEY");
  if (!url.empty() && key.empty())
    return Fail(Code::kInvalidArgument, "E2B_API_KEY is not set; set it, or pass --env-file");
  if (!url.empty()) return std::pair(url, key);

  const fs::path file = named ? fs::path(arguments.Text("env-file")) : TRY(DataFolder({})) / "env";
  auto found = ReadEnvFile(file);
  if (!found && (named || found.error().error_number == 0)) return Failure(found.error());
  if (!found) {
    return Fail(Code::kInvalidArgument,
                "E2B_API_URL is not set, and {}; {}, or set E2B_API_URL and E2B_API_KEY",
                found.error().message,
                found.error().error_number == EACCES ? "use sudo" : "start a server");
  }
  for (const char* name : {"E2B_API_URL", "E2B_API_KEY"}) {
    if (!(*found)[name].empty()) continue;
    return Fail(Code::kInvalidArgument, "{} has no {}; use 'env' of the server's data folder",
                file.string(), name);
  }
  return std::pair((*found)["E2B_API_URL"], key.empty() ? (*found)["E2B_API_KEY"] : key);
}

Task<Result<http::Stream>> ConnectTo(std::string authority, bool secure) {
  const bool bracketed = authority.starts_with('[');
  const std::string host(Cut(authority.substr(bracketed ? 1 : 0), bracketed ? ']' : ':').first);
  std::string port(Cut(bracketed ? Cut(authority, ']').second : authority, ':').second);
  if (port.empty()) port = secure ? "443" : "80";
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); status != 0)
    co_return Fail(Code::kUnavailable, "{}", gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  for (;; found = found->ai_next) {
    auto stream = co_await http::Connect(Socket(co_await asio::this_coro::executor),
                                         {found->ai_addr, found->ai_addrlen});
    if (!stream && found->ai_next != nullptr) continue;
    if (!stream) co_return Fail(Code::kUnavailable, "{}", strerror(stream.error().error_number));
    stream->Tune();
    if (!secure) co_return stream;
    const auto trust = CO_TRY(tls::Trust::Parse(
        CO_TRY(ReadFile(Variable("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")))));
    const Result<> verified = co_await trust.Connect(*stream, host);
    if (verified) co_return stream;
    co_return Fail(Code::kUnauthenticated, "{}", verified.error().message);
  }
}

// If a write fails, the server has refused early, and its reply says why.
Task<Result<>> Stream(http::Connection& connection, Body body) {
  std::string block(kBlockBytes, '\0');
  while (true) {
    const ssize_t size = read(body.fd, block.data(), block.size());
    CO_TRY(Check(size, "read the input"));
    if (body.progress != nullptr) body.progress->Add(size);
    const std::string_view piece(block.data(), size);
    if (!co_await (size == 0 ? connection.End() : connection.Write(piece)) || size == 0)
      co_return Ok();
  }
}

Failure Refusal(const http::Response& reply) {
  if (reply.status == 416) return Fail(Code::kInvalidArgument, "the file ends before that offset");
  Error error = launch::Refusal(reply).error();
  if (reply.status == 404) error.code = Code::kNotFound;
  if (reply.status == 502) error.code = Code::kBadGateway;
  if (reply.headers.Get("Content-Type").starts_with("text/plain") && reply.status != 404) {
    error.message += ": " + reply.body.substr(0, 1000);  // As the interpreter words its refusals.
  } else if (!reply.body.starts_with('{')) {
    error.message += "; check that E2B_API_URL is Berth's address";
  }
  return Failure(std::move(error));
}

Sink AppendTo(std::string& text) {
  return [&text](std::string_view piece) -> Result<> {
    text += piece;
    if (text.size() <= kMaxReplyBytes) return {};
    return Fail(Code::kTooLarge, "the reply is too long");
  };
}

Result<json::value> Decode(std::string_view text) {
  json::error_code error;
  json::value value = text.empty() ? json::value() : json::parse(text, error);
  if (!error) return value;
  return Fail(Code::kBadGateway,
              "the reply is not JSON; check that E2B_API_URL is Berth's address");
}

std::string WithQuery(const std::string& path, std::string_view name, std::string_view value) {
  if (value.empty()) return path;
  return fmt::format("{}{}{}={}", path, path.contains('?') ? '&' : '?', name,
                     http::QueryEscape(value));
}

}  // namespace

Result<std::unique_ptr<Api>> Api::Open(const Arguments& arguments) {
  std::unique_ptr<Api> api(new Api());
  std::tie(api->url_, api->key_) = TRY(FindServer(arguments));
  api->tenant_ = arguments.Text("tenant");
  if (arguments.Has("tenant") && api->tenant_.empty())
    return Fail(Code::kInvalidArgument, "--tenant is empty; see 'berth tenant ls'");
  api->secure_ = api->url_.starts_with("https://");
  const auto parts = Split(api->url_, '/');
  if (!(api->secure_ || api->url_.starts_with("http://")) || parts.size() != 2 ||
      !IsWord(parts[1], ".-_:[]")) {
    return Fail(Code::kInvalidArgument,
                "E2B_API_URL is '{}'; write it as http://HOST:PORT or https://HOST:PORT",
                api->url_);
  }
  if (Printable(api->key_) != api->key_)
    return Fail(Code::kInvalidArgument, "E2B_API_KEY has a control character; copy it again");
  api->authority_ = parts[1];
  return api;
}

Task<Result<http::Stream>> Api::Dial() {
  auto stream = co_await WithTimeout(kConnectTime, "connecting", ConnectTo(authority_, secure_));
  if (stream) co_return stream;
  co_return Fail(Code::kUnavailable, "cannot reach {}: {}; {}", url_, stream.error().message,
                 stream.error().code == Code::kUnauthenticated
                     ? "if its authority is your own, name its file in SSL_CERT_FILE"
                     : "start the server (sudo systemctl start berth), or check E2B_API_URL");
}

Task<Result<http::Headers>> Api::Transfer(http::RequestHead head, Body body, Sink sink) {
  const auto lost = [&](auto outcome) {
    if (!outcome) {
      outcome = Fail(Code::kUnavailable, "lost the connection to {}: {}; check the server's log",
                     url_, outcome.error().message);
    }
    return outcome;
  };
  auto connection = CO_TRY(co_await client_.Acquire());
  head.headers.Set("Host", authority_);
  if (!head.headers.Find("Content-Type"))
    head.headers.Add("Content-Type", body.fd < 0 ? "application/json" : "application/octet-stream");
  connection->BeginRequest(head, body.fd < 0 ? std::optional(body.text.size()) : std::nullopt);
  if (body.fd < 0) {
    std::ignore = co_await connection->End(body.text);
  } else {
    CO_TRY(co_await Stream(*connection, body));
  }
  http::ResponseHead reply = CO_TRY(lost(co_await connection->ReadResponse(head.method)));
  if (reply.status >= 300) {
    Failure refusal = Refusal(
        {reply.status, reply.headers, (co_await connection->ReadAll(kBlockBytes)).value_or("")});
    if (reply.status == 401 && head.headers.Find("X-API-Key"))
      refusal.error().message += "; check E2B_API_KEY, or pass --env-file";
    co_return refusal;
  }
  while (!connection->incoming().done())
    CO_TRY(sink(CO_TRY(lost(co_await connection->ReadSome()))));
  client_.Release(std::move(connection));
  co_return std::move(reply.headers);
}

Task<Result<json::value>> Api::Fetch(http::RequestHead head, Body body) {
  std::string text;
  CO_TRY(co_await Transfer(std::move(head), std::move(body), AppendTo(text)));
  co_return Decode(text);
}

http::RequestHead Api::Control(std::string method, std::string path) const {
  return {std::move(method), WithQuery(path, "tenant", tenant_), {{"X-API-Key", key_}}};
}

Result<json::value> Api::Call(std::string method, std::string path, const json::object& body) {
  return Wait(Fetch(Control(method, path), {method == "GET" ? "" : Serialize(body)}));
}

Result<json::value> Api::Upload(std::string path, Body body) {
  return Wait(Fetch(Control("PUT", std::move(path)), std::move(body)));
}

Result<json::array> Api::List(const std::string& path, size_t most,
                              const std::function<bool(const json::value&)>& wanted) {
  json::array rows;
  std::string token;
  do {
    std::string text;
    token =
        TRY(Wait(Transfer(Control("GET", WithQuery(path, "nextToken", token)), {}, AppendTo(text))))
            .Get("X-Next-Token");
    json::value page = TRY(Decode(text));
    for (json::value& row : page.as_array()) {
      if (rows.size() < most && (!wanted || wanted(row))) rows.push_back(std::move(row));
    }
  } while (!token.empty() && rows.size() < most);
  return rows;
}

Task<> Api::Interruption() {
  while (!interrupted_) co_await changed_.Wait();
}

Result<> Api::Finish(Task<> task) {
  std::optional<bool> finished;
  Run(loop_, StoreIn(finished, Race(std::move(task), Interruption())));
  if (*finished) return {};
  interrupted_ = false;
  return Fail(Code::kCanceled, "interrupted");
}

void Api::Interrupt() {
  interrupted_ = true;
  changed_.NotifyAll();
}

Task<> Api::WatchSignals() {
  while (const int number = std::get<1>(co_await signals_->async_wait(kAwait))) {
    caught_ = number;
    Interrupt();
  }
}

void Api::CatchSignals() {
  if (signals_) return;
  signals_.emplace(executor(), SIGINT, SIGTERM);
  if (signal(SIGHUP, SIG_IGN) != SIG_IGN) signals_->add(SIGHUP);  // As nohup asks.
  background_.Spawn(WatchSignals());
}

}  // namespace berth::cli
