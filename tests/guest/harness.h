// A service on loopback, and blocking calls to it. Both run on one loop, in the test's thread.
#pragma once

#include <functional>

#include "guest/service.h"
#include "support/testing.h"

namespace berth::guest {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A process's stream, as far as it has been read.
struct Transcript {
  int64_t pid = 0;
  std::string out;  // The terminal's output too.
  std::string errors;
  int keepalives = 0;
  json::object end;
  std::optional<Result<>> outcome;
};

class GuestTest : public ::testing::Test {
 protected:
  // A streamed reply.
  struct Stream : Transcript {
    std::shared_ptr<http::Connection> connection;
    wire::FrameSplitter splitter;
  };

  GuestTest();
  ~GuestTest() override;

  template <class T>
  T Await(Task<T> task) {
    std::optional<T> result;
    berth::Run(loop_, Limited(StoreIn(result, std::move(task))));
    return std::move(*result);
  }
  void Pause(Clock::duration duration) { berth::Run(loop_, Sleep(duration)); }
  bool Eventually(const std::function<bool()>& condition);

  // Sends the head and this much of a chunked body.
  std::shared_ptr<http::Connection> Send(const http::RequestHead& head, std::string_view body);
  http::Response Receive(http::Connection& connection, std::string_view method = "POST");
  http::Response Fetch(const http::RequestHead& head, std::string_view body = {});
  http::Response Upload(std::string_view path, std::string_view content, http::Headers more = {});

  Result<json::object> Call(std::string_view method, const json::value& request,
                            http::Headers headers = {});
  Stream OpenStream(std::string_view method, const json::value& request,
                    http::Headers headers = {});
  // Nothing once the last frame has come.
  std::optional<json::object> NextMessage(Stream& stream);

  // Returns after the start event, or the failure.
  Stream Follow(std::string_view method, const json::value& request, http::Headers headers = {});
  Stream Start(std::string_view script, json::object more = {}, http::Headers headers = {});
  void ReadUntil(Stream& stream, const std::function<bool()>& done);
  void ReadUntil(Stream& stream, std::string_view text);
  Transcript Finish(Stream stream);
  Transcript Shell(std::string_view script) { return Finish(Start(script)); }

  // Names the user `other`, who has the group `extra` too. Only root can act for them.
  static http::Headers AsOther();
  static constexpr uid_t kOtherId = 61001;
  static constexpr gid_t kExtraGroup = 61002;

  // Of both users. The default one, `tester`, is whoever runs the tests.
  const fs::path& home() const { return home_.path(); }
  const fs::path& accounts_folder() const { return accounts_.path(); }

 private:
  static Task<> Limited(Task<> task);

  TempFolder home_;
  TempFolder accounts_;
  asio::io_context loop_;
  std::unique_ptr<ProcessTable> processes_;
  std::unique_ptr<Service> service_;
  http::Endpoint endpoint_;
  TaskSet server_{loop_.get_executor()};
};

inline json::object Naming(int64_t pid, json::object request = {}) {
  request["process"] = json::object{{"pid", pid}};
  return request;
}

}  // namespace berth::guest
