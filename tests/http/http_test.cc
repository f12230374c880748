#include <rapidcheck.h>

#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

#include "http/relay.h"
#include "support/testing.h"

namespace berth::http {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class TestServer {
 public:
  TestServer(const Executor& executor, Handler handler)
      : client([this] { return Dial(); }), executor_(executor), tasks_(executor) {
    UniqueFd listener = Must(Listen(Must(ParseEndpoint("127.0.0.1:0"))));
    endpoint_ = LocalEndpoint(listener.get());
    tasks_.Spawn(Serve(std::move(listener), std::move(handler)));
  }

  Task<Result<Stream>> Dial() {
    ++dials;
    return Connect(Socket(executor_), endpoint_);
  }

  // Sends raw bytes, and returns all that comes back before the server closes.
  Task<std::string> Raw(std::string request) {
    Socket socket = Must(co_await Dial()).socket;
    co_await asio::async_write(socket, asio::buffer(request), kAwait);
    std::string reply;
    co_await asio::async_read(socket, asio::dynamic_buffer(reply), kAwait);
    co_return reply;
  }

  Client client;
  int dials = 0;

 private:
  Executor executor_;
  Endpoint endpoint_;
  TaskSet tasks_;
};

// Streams the body back, except at /refuse, where it reads none of it.
Task<Result<>> Echo(Exchange& exchange) {
  if (exchange.target.path == "/refuse") co_return Fail(Code::kUnauthenticated, "no");
  exchange.Begin({200, {{"Set-Cookie", "a"}, {"Name", "one\r\nInjected: two"}}}, std::nullopt);
  while (!exchange.connection.incoming().done()) {
    CO_TRY(co_await exchange.connection.Write(CO_TRY(co_await exchange.connection.ReadSome())));
  }
  co_return co_await exchange.connection.End();
}

class NoCookies : public Filter {
  Result<> OnReplyHead(ResponseHead& head, std::optional<uint64_t>&) override {
    head.headers.Erase("Set-Cookie");
    return {};
  }
};

Handler RelayTo(TestServer& upstream) {
  return [&upstream](Exchange& exchange) {
    static NoCookies filter;
    return Relay(exchange, upstream.client, filter);
  };
}

TEST(Parser, TheLimitOnAHeadHoldsHoweverSlowlyItArrives) {
  const auto parser = Parser::ForRequest();
  std::string input = "GET / HTTP/1.1\r\na";
  Result<size_t> consumed = 0;
  for (size_t sent = 0; consumed && sent < 2 * kMaxHeadBytes; sent += 4) {
    consumed = parser->Parse(input.erase(0, *consumed).append(":\r\na"));
  }
  EXPECT_THAT(consumed, FailsWith(Code::kTooLarge, "32 KiB"));
}

TEST(Parser, AmbiguousFramingIsRefused) {
  for (const char* fields :
       {"Content-Length: 1\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 1", "Content-Length: 1\r\nContent-Length: 2",
        "Content-Length: +1", "Transfer-Encoding: gzip, chunked", "Transfer-Encoding: identity",
        "Transfer-Encoding : chunked", "A: b\nContent-Length: 1"}) {
    std::string message = fmt::format("POST / HTTP/1.1\r\n{}\r\n\r\n", fields);
    EXPECT_THAT(Parser::ForRequest()->Parse(message),
                FailsWith(Code::kInvalidArgument, "malformed"))
        << fields;
  }
}

TEST(Parser, AChunkedBodyReadsTheSameHoweverItArrives) {
  EXPECT_TRUE(rc::check([](const std::vector<std::string>& chunks) {
    std::string message = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
    std::string sent;
    for (const auto& chunk : chunks) {
      if (!chunk.empty()) message += fmt::format("{:x}\r\n{}\r\n", chunk.size(), chunk);
      sent += chunk;
    }
    message += "0\r\n\r\n";
    const auto parser = Parser::ForRequest();
    std::string received;
    for (size_t begin = 0, end = 0; !parser->done();) {
      end = std::min(message.size(), end + *rc::gen::inRange<size_t>(1, 200));
      begin += Must(parser->Parse({message.data() + begin, end - begin}));
      received.append(parser->body.begin(), parser->body.end());
    }
    RC_ASSERT(received == sent);
  }));
}

TEST(Target, SplitsBeforeItDecodes) {
  const Target target = Must(Target::Parse("/t/team%2Fn+x?a=1+2%2B&s=x&s=y"));
  EXPECT_THAT(target.segments, testing::ElementsAre("t", "team/n+x"));
  EXPECT_EQ(target.Query("a"), "1 2+");
  EXPECT_EQ(target.Query("s"), "x,y");
  EXPECT_THAT(Target::Parse("/?a=%zz"), FailsWith(Code::kInvalidArgument, "percent"));
}

TEST(Target, EscapedTextComesBackWhole) {
  EXPECT_TRUE(rc::check([](const std::string& text) {
    RC_ASSERT(Must(Target::Parse("/?v=" + QueryEscape(text))).query.at("v") == text);
  }));
}

TEST(Server, DrainsARefusedUploadAndKeepsTheConnection) {
  RunAsync([]() -> Task<> {
    TestServer server(co_await asio::this_coro::executor, Echo);
    const Response refused =
        Must(co_await server.client.Fetch({"POST", "/refuse"}, std::string(20 << 20, 'x')));
    EXPECT_EQ(refused.body, R"({"code":401,"message":"no"})");
    EXPECT_EQ(Must(co_await server.client.Fetch({"POST", "/"}, "next")).body, "next");
    EXPECT_EQ(server.dials, 1);
  });
}

TEST(Server, RefusesMalformedRequestsWithAReason) {
  RunAsync([]() -> Task<> {
    TestServer server(co_await asio::this_coro::executor, Echo);
    EXPECT_THAT(co_await server.Raw("nonsense\r\n\r\n"), HasSubstr("malformed HTTP"));
    EXPECT_THAT(co_await server.Raw("GET / HTTP/1.1\r\nA: " + std::string(200'000, 'a')),
                StartsWith("HTTP/1.1 413"));
    EXPECT_THAT(co_await server.Raw("POST / HTTP/1.1\r\nContent-Length: 1\r\n"
                                    "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
                StartsWith("HTTP/1.1 400"));
  });
}

TEST(Server, AnswersPipelinedRequestsAndKeepsAValueInOneField) {
  RunAsync([]() -> Task<> {
    TestServer server(co_await asio::this_coro::executor, Echo);
    const std::string reply = co_await server.Raw(
        "GET /refuse HTTP/1.1\r\n\r\nPOST / HTTP/1.0\r\nContent-Length: 2\r\n\r\nhi");
    EXPECT_THAT(reply, StartsWith("HTTP/1.1 401"));
    EXPECT_THAT(reply, EndsWith("\r\n\r\nhi"));
    EXPECT_THAT(reply, Not(HasSubstr("\nInjected")));
  });
}

TEST(Connection, ABodyCanBeRefusedByItsStatedSizeOrByWhatHasArrived) {
  RunAsync([]() -> Task<> {
    const auto admit = [](size_t bytes) -> Result<> {
      if (bytes > 2) return Fail(Code::kResourceExhausted, "no room for {}", bytes);
      return {};
    };
    TestServer server(co_await asio::this_coro::executor,
                      [&](Exchange& exchange) -> Task<Result<>> {
                        std::string body = CO_TRY(co_await exchange.connection.ReadAll(100, admit));
                        co_return co_await exchange.Reply({.body = std::move(body)});
                      });
    const std::string head = "POST / HTTP/1.1\r\nConnection: close\r\n";
    EXPECT_THAT(co_await server.Raw(head + "Content-Length: 2\r\n\r\nhi"), EndsWith("\r\nhi"));
    EXPECT_THAT(co_await server.Raw(head + "Expect: 100-continue\r\nContent-Length: 9\r\n\r\n"),
                HasSubstr("no room for 9"));
    EXPECT_THAT(
        co_await server.Raw(head + "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"),
        HasSubstr("no room for 3"));
  });
}

TEST(Relay, PassesEachPieceBothWaysAsItArrives) {
  RunAsync([]() -> Task<> {
    const Executor executor = co_await asio::this_coro::executor;
    TestServer upstream(executor, Echo);
    TestServer front(executor, RelayTo(upstream));
    for (int round = 0; round < 2; ++round) {
      auto connection = Must(co_await front.client.Acquire());
      connection->BeginRequest({"POST", "/"}, std::nullopt);
      Must(co_await connection->Write("one"));
      EXPECT_FALSE(Must(co_await connection->ReadResponse("POST")).headers.Find("Set-Cookie"));
      EXPECT_EQ(Must(co_await connection->ReadSome()), "one");
      Must(co_await connection->End("two"));
      EXPECT_EQ(Must(co_await connection->ReadAll(100)), "two");
      front.client.Release(connection);
    }
    EXPECT_EQ(upstream.dials, 1);
  });
}

TEST(Relay, CutsTheReplyWhenTheUpstreamIsClosed) {
  RunAsync([]() -> Task<> {
    const Executor executor = co_await asio::this_coro::executor;
    TestServer upstream(executor, Echo);
    TestServer front(executor, RelayTo(upstream));
    auto connection = Must(co_await front.client.Acquire());
    connection->BeginRequest({"POST", "/"}, std::nullopt);
    Must(co_await connection->Write("one"));
    Must(co_await connection->ReadResponse("POST"));
    upstream.client.Close();
    EXPECT_FALSE(co_await connection->ReadAll(100));
    EXPECT_EQ(Must(co_await front.client.Fetch({"GET", "/"})).status, 502);
  });
}

TEST(Relay, TellsTheUpstreamWhenTheClientLeaves) {
  RunAsync([]() -> Task<> {
    const Executor executor = co_await asio::this_coro::executor;
    bool noticed = false;
    TestServer upstream(executor, [&](Exchange& exchange) -> Task<Result<>> {
      exchange.Begin({}, std::nullopt);
      CO_TRY(co_await exchange.connection.Write({}));
      co_await exchange.connection.WaitForDisconnect();
      noticed = true;
      co_return Ok();
    });
    TestServer front(executor, RelayTo(upstream));
    auto connection = Must(co_await front.client.Acquire());
    connection->BeginRequest({"GET", "/"}, 0);
    Must(co_await connection->End());
    Must(co_await connection->ReadResponse("GET"));
    connection->Close();
    for (int i = 0; i < 5000 && !noticed; ++i) co_await Sleep(1ms);
    EXPECT_TRUE(noticed);
  });
}

}  // namespace
}  // namespace berth::http
