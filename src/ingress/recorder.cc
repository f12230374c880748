#include "ingress/recorder.h"

#include <fmt/ranges.h>

#include "base/base64.h"
#include "wire/connect.h"

namespace berth::ingress {
namespace {

constexpr size_t kMaxKeptBytes = 4 << 20;
constexpr size_t kMaxEventBytes = 512;  // Anything longer is output.
constexpr size_t kLeastBytesPerFile = 40;
constexpr size_t kMaxFiles = 2000;
constexpr std::string_view kTooLarge = "(too large to record)";

void KeepSome(std::string& kept, std::string_view piece) {
  kept += piece.substr(0, kMaxKeptBytes - kept.size());
}

json::object Member(const json::object& object, std::string_view key) {
  return OptionalOr<json::object>(object, key).value_or(json::object());
}

std::string Text(const json::object& object, std::string_view key) {
  return OptionalOr<std::string>(object, key).value_or("");
}

// What the user typed, if it is the SDKs' `bash -l -c`, or else the program and its arguments.
std::string CommandLine(std::string_view start_frame) {
  if (start_frame.size() == kMaxKeptBytes) return std::string(kTooLarge);
  const auto start =
      ParseObject(start_frame.substr(std::min(start_frame.size(), wire::kPrefixBytes)));
  const json::object process = Member(start.value_or(json::object()), "process");
  auto words =
      OptionalOr<std::vector<std::string>>(process, "args").value_or(std::vector<std::string>());
  if (words.size() == 3 && words[0] == "-l" && words[1] == "-c") return words[2];
  words.insert(words.begin(), Text(process, "cmd"));
  return fmt::to_string(fmt::join(words, " "));
}

class ProcessRecorder final : public EnvdFilter {
 public:
  // With a user, it is a call that starts a command. Without, one that reattaches to it.
  ProcessRecorder(sandbox::Journal& journal, std::optional<std::string> user)
      : journal_(journal), user_(std::move(user)) {}
  // A guest cannot keep a command out of the history by not answering.
  ~ProcessRecorder() override { NoteCommand(); }

  void OnRequestBody(std::string_view piece) override { KeepSome(request_, piece); }
  void OnReplyBody(int, std::string_view piece, bool) override { replies_.Append(piece); }

 private:
  void NoteCommand() {
    if (user_) journal_.Command(CommandLine(request_), *user_, pid_);
    user_.reset();
    request_ = std::string();
  }

  void OnMessage(std::string_view text) {
    if (ended_ || text.starts_with(R"({"event":{"data")")) return;
    const json::object message = ParseObject(text).value_or(json::object());
    if (pid_) {
      ended_ = Member(message, "event").contains("end");
      journal_.Exit(*pid_, message);
    } else if (const auto pid =
                   Required<int64_t>(Member(Member(message, "event"), "start"), "pid")) {
      pid_ = *pid;
      NoteCommand();
    }
  }

  sandbox::Journal& journal_;
  std::optional<std::string> user_;
  std::string request_;
  std::optional<int64_t> pid_;
  bool ended_ = false;
  wire::FrameSkimmer replies_{kMaxEventBytes, [this](std::string_view text) { OnMessage(text); }};
};

class FileRecorder final : public EnvdFilter {
 public:
  FileRecorder(sandbox::Journal& journal, std::string_view action, std::string user)
      : journal_(journal), action_(action), user_(std::move(user)) {}

  void OnRequestBody(std::string_view piece) override {
    request_bytes_ += piece.size();
    if (action_ != "write") KeepSome(message_, piece);
  }

  void OnReplyBody(int status, std::string_view piece, bool last) override {
    if (status != 200) return;
    if (action_ == "write") KeepSome(message_, piece);
    if (!last) return;
    if (action_ == "write") return NoteUploads();
    const json::object request = ParseObject(message_).value_or(json::object());
    if (action_ != "move") return Note(Text(request, "path"));
    Note(Text(request, "source"), {{"destination", Text(request, "destination")}});
  }

 private:
  // The reply lists them.
  void NoteUploads() {
    const auto reply = ParseObject(fmt::format(R"({{"files":{}}})", message_));
    const auto files = Required<json::array>(reply.value_or(json::object()), "files");
    // A guest cannot claim more files than the request had room for.
    const size_t most = std::min<size_t>(request_bytes_ / kLeastBytesPerFile + 1, kMaxFiles);
    if (!files || files->size() > most) return Note(kTooLarge);
    for (const json::value& file : *files) {
      if (file.is_object()) Note(Text(file.get_object(), "path"));
    }
  }

  void Note(std::string_view path, json::object detail = {}) {
    detail.insert({{"action", action_}, {"path", path}, {"user", user_}});
    journal_.Add("file", std::move(detail));
  }

  sandbox::Journal& journal_;
  std::string_view action_;
  std::string user_;
  std::string message_;
  size_t request_bytes_ = 0;
};

std::string UserOf(const http::Exchange& exchange, std::string_view fallback) {
  const std::string credentials =
      Base64Decode(Trim(Cut(exchange.request.headers.Get("Authorization"), ' ').second))
          .value_or("");
  const std::string_view name = exchange.target.path == "/files"
                                    ? exchange.target.Query("username").value_or("")
                                    : Cut(credentials, ':').first;
  return std::string(name.empty() ? fallback : name);
}

}  // namespace

std::unique_ptr<EnvdFilter> MakeRecorder(const http::Exchange& exchange,
                                         std::string_view default_user, sandbox::Journal& journal) {
  const std::string& path = exchange.target.path;
  if (exchange.request.method != "POST") return std::make_unique<EnvdFilter>();
  if (path == "/process.Process/Start") {
    return std::make_unique<ProcessRecorder>(journal, UserOf(exchange, default_user));
  }
  if (path == "/process.Process/Connect") {
    return std::make_unique<ProcessRecorder>(journal, std::nullopt);
  }
  for (const auto& [known, action] : {std::pair{"/files", "write"},
                                      {"/filesystem.Filesystem/MakeDir", "mkdir"},
                                      {"/filesystem.Filesystem/Move", "move"},
                                      {"/filesystem.Filesystem/Remove", "remove"}}) {
    if (path == known) {
      return std::make_unique<FileRecorder>(journal, action, UserOf(exchange, default_user));
    }
  }
  return std::make_unique<EnvdFilter>();
}

}  // namespace berth::ingress
