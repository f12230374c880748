#include <sys/resource.h>

#include <csignal>

#include "base/base64.h"
#include "base/defer.h"
#include "harness.h"

namespace berth::guest {
namespace {

const json::object kTerminal = {{"pty", {{"size", {{"cols", 80}, {"rows", 24}}}}}};
const json::object kKill = {{"signal", "SIGNAL_SIGKILL"}};

json::object InputOf(std::string_view kind, std::string_view bytes) {
  return {{"input", json::object{{kind, Base64Encode(bytes)}}}};
}

std::vector<pid_t> PidsIn(std::string_view text) {
  std::vector<pid_t> pids;
  for (const auto word : Split(Trim(text), ' ')) pids.push_back(*ParseNumber<pid_t>(word));
  return pids;
}

bool Exists(int64_t pid) { return kill(static_cast<pid_t>(pid), 0) == 0; }

class Commands : public GuestTest {
 protected:
  Transcript RunProgram(const json::object& config, http::Headers headers = {}) {
    return Finish(Follow("Start", {{"process", config}}, std::move(headers)));
  }
};

TEST_F(Commands, KeepAllOfBothStreamsApart) {
  std::string expected;
  for (int i = 1; i <= 50000; ++i) expected += fmt::format("{}\n", i);
  std::vector<Stream> streams;
  while (streams.size() < 20) streams.push_back(Start(R"(seq 50000; printf '\xff\0' >&2)"));
  for (Stream& stream : streams) {
    const Transcript run = Finish(std::move(stream));
    EXPECT_TRUE(run.out == expected);
    EXPECT_EQ(run.errors, std::string("\xff\0", 2));
    EXPECT_TRUE(*run.outcome);
  }
}

TEST_F(Commands, EndInE2bsWords) {
  EXPECT_EQ(Serialize(Shell("true").end),
            R"({"exitCode":0,"exited":true,"status":"exit status 0"})");
  EXPECT_EQ(Serialize(Shell("exit 3").end),
            R"({"exitCode":3,"exited":true,"status":"exit status 3","error":"exit status 3"})");
  EXPECT_EQ(Serialize(Shell("kill -9 $$").end),
            R"({"exitCode":-1,"exited":false,"status":"signal: killed","error":"signal: killed"})");
}

TEST_F(Commands, ThatCannotRunExitAsUnderAShell) {
  const Transcript missing = RunProgram({{"cmd", "no-such-program"}});
  EXPECT_EQ(missing.end.at("exitCode"), 127);
  EXPECT_EQ(missing.errors, "no-such-program: No such file or directory\n");
  EXPECT_EQ(RunProgram({{"cmd", "/etc/passwd"}}).end.at("exitCode"), 126);
}

TEST_F(Commands, AreRefusedWithTheCause) {
  const auto refusal = [&](const json::object& config) { return *RunProgram(config).outcome; };
  EXPECT_THAT(refusal({{"cmd", "true"}, {"cwd", "gone"}}),
              FailsWith(Code::kInvalidArgument, "/gone' does not exist"));
  EXPECT_THAT(refusal({{"cmd", ""}}), FailsWith(Code::kInvalidArgument, "'cmd'"));
  EXPECT_THAT(refusal({{"cmd", "true"}, {"args", 1}}), FailsWith(Code::kInvalidArgument, "'args'"));
  EXPECT_THAT(refusal({{"cmd", "true"}, {"envs", json::object{{"A", std::string(1, '\0')}}}}),
              FailsWith(Code::kInvalidArgument, "NUL"));
  EXPECT_THAT(refusal({{"cmd", "true"}, {"args", json::array{std::string(3 << 20, 'x')}}}),
              FailsWith(Code::kInvalidArgument, "too long"));
  EXPECT_THAT(*RunProgram({{"cmd", "true"}}, {{"Authorization", "Basic bm86"}}).outcome,
              FailsWith(Code::kUnauthenticated, "invalid username: 'no'"));
  EXPECT_THAT(*RunProgram({{"cmd", "true"}}, {{"Connect-Timeout-Ms", "soon"}}).outcome,
              FailsWith(Code::kInvalidArgument, "Connect-Timeout-Ms"));
}

TEST_F(Commands, MayBeFarLongerThanAnArgument) {
  const std::string text(4 << 20, 'x');
  EXPECT_EQ(Shell("wc -c <<END\n" + text + "\nEND\nls /proc/self/fd").out, "4194305\n0\n1\n2\n3\n");
}

TEST_F(Commands, InheritNothingOfTheDaemons) {
  EXPECT_EQ(RunProgram({{"cmd", "grep"}, {"args", {"^Sig[BI]", "/proc/self/status"}}}).out,
            "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n");
  EXPECT_EQ(Shell("umask; ls /proc/self/fd").out, "0022\n0\n1\n2\n3\n");
}

TEST_F(Commands, LayerTheirVariablesOverTheLatestInit) {
  const auto init = [&](const wire::Init& settings) {
    EXPECT_EQ(Fetch({"POST", std::string(wire::kInitPath)}, settings.Serialize()).status, 204);
  };
  init({.envs = {{"OLD", "1"}}, .user = "other"});
  init({.envs = {{"A", "sandbox"}, {"HOME", "/h"}}, .user = "tester", .workdir = "/usr"});
  EXPECT_EQ(RunProgram({{"cmd", "env"}, {"envs", json::object{{"A", "own"}}}}).out,
            "A=own\nHOME=/h\nLOGNAME=tester\n"
            "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin\nUSER=tester\n");
  EXPECT_EQ(Shell("echo $A $PWD").out, "sandbox /usr\n");
  EXPECT_EQ(Fetch({"GET", "/envs"}).body, R"({"A":"sandbox","HOME":"/h"})");
}

TEST_F(Commands, RunAsTheNamedUserWithCurrentGroups) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  const char* script = "id -u; id -G >/dev/stdout";
  EXPECT_EQ(Finish(Start(script, {}, AsOther())).out, "61001\n61001 61002\n");
  Must(WriteFile(accounts_folder() / "group", "late:x:61003:other\n"));
  EXPECT_EQ(Finish(Start(script, kTerminal, AsOther())).out, "61001\r\n61001 61003\r\n");
}

TEST_F(Commands, EndWhenTheirPipesClose) {
  EXPECT_EQ(Shell("(sleep 0.1; echo late) & echo early").out, "early\nlate\n");
  const pid_t orphan = PidsIn(Shell("sleep 300 >/dev/null 2>&1 & echo $!").out).at(0);
  EXPECT_EQ(kill(orphan, SIGKILL), 0);
  EXPECT_TRUE(Eventually([&] { return !Exists(orphan); })) << "the orphan was not reaped";
}

TEST_F(Commands, DieWithTheirChildrenAtTheDeadline) {
  const Transcript run =
      Finish(Start("sleep 300 & echo $!; wait", {}, {{"Connect-Timeout-Ms", "500"}}));
  EXPECT_THAT(*run.outcome, FailsWith(Code::kDeadlineExceeded, "timed out"));
  EXPECT_TRUE(Eventually([&] { return !Exists(run.pid) && !Exists(PidsIn(run.out).at(0)); }));
}

TEST_F(Commands, SpareTheChildrenOfAShellThatHasExited) {
  const Transcript run =
      Finish(Start("(until [ -e go ]; do sleep 0.01; done; seq 500000 && touch done) &", {},
                   {{"Connect-Timeout-Ms", "500"}}));
  EXPECT_THAT(*run.outcome, FailsWith(Code::kDeadlineExceeded, "timed out"));
  Must(WriteFile(home() / "go", ""));
  EXPECT_TRUE(Eventually([&] { return fs::exists(home() / "done"); }));
}

TEST_F(Commands, AreKilledWithEveryGroupBeforeTheReply) {
  for (const json::object& kind : {json::object(), kTerminal}) {
    Stream stream = Start("sleep 300 & a=$!; set -m; sleep 300 & echo $$ $a $!; wait", kind);
    ReadUntil(stream, "\n");
    Must(Call("SendSignal", Naming(stream.pid, kKill)));
    for (const pid_t pid : PidsIn(stream.out)) EXPECT_FALSE(Exists(pid));
    EXPECT_THAT(Call("SendSignal", Naming(stream.pid, kKill)), FailsWith(Code::kNotFound, "pid"));
    EXPECT_EQ(Finish(std::move(stream)).end.at("status"), "signal: killed");
  }
}

TEST_F(Commands, MayHandleSigterm) {
  Stream stream = Start("trap 'echo bye; exit 7' TERM; echo ready; while :; do read -t 0.01; done");
  ReadUntil(stream, "ready");
  Must(Call("SendSignal", Naming(stream.pid, {{"signal", "SIGNAL_SIGTERM"}})));
  const Transcript run = Finish(std::move(stream));
  EXPECT_EQ(run.out, "ready\nbye\n");
  EXPECT_EQ(run.end.at("exitCode"), 7);
}

TEST_F(Commands, OutliveTheirReaderAndCanBeRejoined) {
  const int64_t pid = Start("read; seq 3000000; touch done; cat", {{"tag", "t"}}).pid;
  Must(Call("SendInput", Naming(pid, InputOf("stdin", "\n"))));
  ASSERT_TRUE(Eventually([&] { return fs::exists(home() / "done"); }));
  const json::value listed = Must(Call("List", json::object())).at("processes").at(0);
  EXPECT_EQ(listed.at("pid"), pid);
  EXPECT_EQ(listed.at("config").at("cmd"), "bash");

  Stream stream = Follow("Connect", {{"process", json::object{{"tag", "t"}}}});
  Must(Call("SendInput", Naming(pid, InputOf("stdin", "again"))));
  Must(Call("CloseStdin", Naming(pid)));
  EXPECT_THAT(Finish(std::move(stream)).out, ::testing::EndsWith("again"));
  EXPECT_EQ(Finish(Follow("Connect", Naming(pid))).end.at("exitCode"), 0);
  EXPECT_THAT(*Follow("Connect", Naming(0)).outcome, FailsWith(Code::kNotFound, "pid 0"));
}

TEST_F(Commands, WaitForASlowReader) {
  Stream stream = Start("head -c 50000000 /dev/zero; touch done");
  Pause(300ms);
  EXPECT_FALSE(fs::exists(home() / "done"));
  EXPECT_EQ(Finish(std::move(stream)).out.size(), 50'000'000);
}

TEST_F(Commands, LeaveAStalledReaderBehindAndTellIt) {
  Stream stalled = Start("read; head -c 50000000 /dev/zero");
  Stream live = Follow("Connect", Naming(stalled.pid));
  Must(Call("SendInput", Naming(live.pid, InputOf("stdin", "\n"))));
  EXPECT_EQ(Finish(std::move(live)).out.size(), 50'000'000);
  EXPECT_THAT(*Finish(std::move(stalled)).outcome, FailsWith(Code::kResourceExhausted, "missed"));
}

TEST_F(Commands, SendKeepalivesWhileQuiet) {
  const Clock::time_point begun = Clock::now();
  Stream stream = Start("cat", {}, {{"Keepalive-Ping-Interval", "1"}});
  ReadUntil(stream, [&] { return stream.keepalives == 1; });
  EXPECT_GE(Clock::now() - begun, 1s);
}

TEST_F(Commands, TakeMegabytesOfInput) {
  Stream stream = Start("wc -c; exec sleep 300");
  Must(Call("SendInput", Naming(stream.pid, InputOf("stdin", std::string(8 << 20, 'x')))));
  EXPECT_THAT(Call("SendInput", Naming(stream.pid, InputOf("pty", "x"))),
              FailsWith(Code::kInternal, "takes 'stdin'"));
  Must(Call("CloseStdin", Naming(stream.pid)));
  Must(Call("CloseStdin", Naming(stream.pid)));
  EXPECT_THAT(Call("SendInput", Naming(stream.pid, InputOf("stdin", "x"))),
              FailsWith(Code::kInternal, "closed"));
  ReadUntil(stream, "8388608\n");
  EXPECT_EQ(Finish(Start("readlink /proc/self/fd/0", {{"stdin", false}})).out, "/dev/null\n");
}

TEST_F(Commands, ThatReadNothingHoldInputOnlyUntilItsDeadline) {
  const Stream stream = Start("sleep 300");
  EXPECT_THAT(Call("SendInput", Naming(stream.pid, InputOf("stdin", std::string(1 << 20, 'x'))),
                   {{"Connect-Timeout-Ms", "100"}}),
              FailsWith(Code::kDeadlineExceeded, "timed out"));
  EXPECT_TRUE(Call("CloseStdin", Naming(stream.pid)));
}

TEST_F(Commands, GetStreamedInputFrameByFrame) {
  const auto frame = [](std::string_view kind, const json::object& content) {
    return wire::MessageFrame(Serialize(json::object{{kind, content}}));
  };
  const http::RequestHead head = {"POST", "/process.Process/StreamInput"};
  Stream cat = Start("cat");
  const auto input =
      Send(head, frame("start", Naming(cat.pid)) + frame("data", InputOf("stdin", "a")));
  ReadUntil(cat, "a");
  Must(Await(input->Write(frame("keepalive", {}) + frame("data", InputOf("stdin", "b")))));
  ReadUntil(cat, "ab");
  EXPECT_EQ(Receive(*input).body, wire::MessageFrame("{}") + wire::LastFrame(Ok()));
  EXPECT_TRUE(Call("SendInput", Naming(cat.pid, InputOf("stdin", "still open"))));
  EXPECT_THAT(Fetch(head, frame("data", InputOf("stdin", "a"))).body,
              HasSubstr("must come before"));
}

TEST_F(Commands, HaveARealTerminalThatSurvivesItsReader) {
  const int64_t pid = Start("exec bash --norc -i", kTerminal).pid;
  Stream stream = Follow("Connect", Naming(pid));
  const auto type = [&](std::string_view keys) {
    Must(Call("SendInput", Naming(pid, InputOf("pty", keys))));
  };
  Must(Call("Update", Naming(pid, {{"pty", {{"size", {{"cols", 120}, {"rows", 40}}}}}})));
  type("sh -c 'stty size; exec sleep 300'\n");
  ReadUntil(stream, "40 120");
  type("\x03");
  ReadUntil(stream, "^C");
  EXPECT_THAT(Call("CloseStdin", Naming(pid)), FailsWith(Code::kInternal, "Ctrl-D"));
  type("seq 9999; exit 3\n");
  const Transcript run = Finish(std::move(stream));
  EXPECT_THAT(run.out, HasSubstr("9998\r\n9999\r\n"));
  EXPECT_EQ(run.end.at("exitCode"), 3);
}

TEST_F(Commands, AreRefusedOnlyWhileDescriptorsAreShort) {
  Shell("true");
  Pause(10ms);
  rlimit original;
  getrlimit(RLIMIT_NOFILE, &original);
  {
    const Defer restore([&] { setrlimit(RLIMIT_NOFILE, &original); });
    const rlimit low = {256, original.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    std::vector<UniqueFd> taken;
    while (auto fd = Own(dup(STDERR_FILENO), "dup")) taken.push_back(std::move(*fd));
    taken.resize(taken.size() - 3);  // Enough for the connection, but not for pipes.
    EXPECT_THAT(*Shell("true").outcome, FailsWith(Code::kResourceExhausted, "Too many open files"));
  }
  EXPECT_EQ(Shell("echo ok").out, "ok\n");
}

TEST_F(Commands, NeedWellFormedMessages) {
  const auto reply = [&](std::string_view body) {
    return Fetch({"POST", "/process.Process/Start"}, body).body;
  };
  EXPECT_THAT(reply(""), HasSubstr("exactly one frame"));
  EXPECT_THAT(reply(wire::FramePrefix(9) + "{}"), HasSubstr("ends within a frame"));
  EXPECT_THAT(reply(wire::FramePrefix(1 << 30)), HasSubstr("larger than"));
  EXPECT_THAT(reply(wire::MessageFrame("{")), HasSubstr("malformed JSON"));
  EXPECT_THAT(Call("SendSignal", Naming(1)), FailsWith(Code::kInvalidArgument, "'signal'"));
  EXPECT_EQ(Fetch({"GET", "/process.Process/List"}).status, 405);
  EXPECT_EQ(Fetch({"POST", "/process.Process/Nothing"}).status, 404);
}

}  // namespace
}  // namespace berth::guest
