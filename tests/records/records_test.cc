#include "records/records.h"

#include <SQLiteCpp/Database.h>
#include <rapidcheck.h>

#include <future>

#include "base/random.h"
#include "records/database.h"
#include "records/schema.h"
#include "support/testing.h"

namespace berth::records {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

// Each test has a schema of its own, in the database that scripts/lib/with-postgres starts.
std::string EmptyPostgres() {
  const char* url = getenv("BERTH_TEST_DATABASE");
  if (url == nullptr) return {};
  const std::string schema = "test_" + RandomId(12);
  Must(Must(OpenPostgres(url, ""))->Run("CREATE SCHEMA " + schema));
  return fmt::format("{}{}options=-csearch_path%3D{}", url,
                     std::string_view(url).contains('?') ? '&' : '?', schema);
}

class SqliteTest : public testing::Test {
 protected:
  Records Open() { return Must(url_.empty() ? Records::Open(file_) : Records::Connect(url_)); }

  static SandboxRecord Sample(std::string id, std::string idempotency_key = {}) {
    return {.id = std::move(id),
            .template_id = "base",
            .access_token = "token",
            .slot = 7,
            .shape = {.size = {.vcpus = 2, .memory_mib = 512, .disk_mib = 1024}},
            .started_at = Time(1'700'000'000'001ms),
            .end_at = Time(1'700'000'300'001ms),
            .metadata = {{"it's", "\"; DROP TABLE sandboxes; é"}},
            .policy = {.timeout = 300s},
            .idempotency_key = std::move(idempotency_key),
            .tenant = "berth"};
  }

  static SnapshotRecord Snapshot(std::string id, std::string name, bool rolling = false) {
    return {id,
            std::move(name),
            "a",
            rolling,
            Time(5ms),
            {{"A", "1"}},
            {"kit", "image", {1, 2, 3}},
            {"snapshot-" + id, true, 4, 5},
            {},
            "berth"};
  }

  TempFolder folder_;
  fs::path file_ = folder_.path() / "records.db";
  std::string url_;
};

class RecordsTest : public SqliteTest, public testing::WithParamInterface<std::string> {
  void SetUp() override {
    if (GetParam() == "SQLite") return;
    url_ = EmptyPostgres();
    if (url_.empty())
      GTEST_SKIP() << "BERTH_TEST_DATABASE is not set; use scripts/lib/with-postgres";
  }
};

INSTANTIATE_TEST_SUITE_P(Both, RecordsTest, testing::Values("SQLite", "PostgreSQL"),
                         [](const auto& each) { return each.param; });

TEST_P(RecordsTest, ASandboxComesBackWholeAfterReopening) {
  Must(Open().PutSandbox(Sample("a", "key")));
  Records records = Open();
  EXPECT_THAT(Must(records.LiveSandboxes()), ElementsAre(Sample("a", "key")));
  EXPECT_EQ(Must(records.FindByIdempotencyKey("berth", "key")), Sample("a", "key"));
  EXPECT_EQ(Must(records.FindByIdempotencyKey("berth", "")), std::nullopt);
}

TEST_P(RecordsTest, ASearchInStretchesMissesNoPartOfAnyMetadata) {
  Records records = Open();
  const auto search = [&](std::string_view text, std::optional<State> state = {}) {
    std::vector<std::string> ids;
    for (std::optional before = PageQuery().before; before;) {
      const Candidates found =
          Must(records.SearchSandboxes("berth", state, {17, *before}, text, 17));
      for (const SandboxRecord& sandbox : found.rows) ids.push_back(sandbox.id);
      before = found.last_searched;
    }
    return ids;
  };
  size_t count = 0;
  EXPECT_TRUE(rc::check([&] {
    const std::vector<std::string> pieces = {"a",  "B",  "7", "=",  "%", "_",
                                             "\\", "\"", ":", "\n", "É", " "};
    const auto word = [&] {
      std::string text;
      for (int i = 0; i < 4; ++i) text += *rc::gen::resize(100, rc::gen::elementOf(pieces));
      return text;
    };
    const std::string name = word(), value = word();
    const std::string part = Lower(fmt::format("{}={}", name, value))
                                 .substr(*rc::gen::inRange(0, 4), *rc::gen::inRange(1, 10));
    SandboxRecord sandbox = Sample(std::to_string(++count));
    sandbox.started_at += std::chrono::milliseconds(count % 3);
    sandbox.metadata = {{name, value}};
    Must(records.PutSandbox(sandbox));
    RC_ASSERT(std::ranges::count(search(part), sandbox.id) == 1);
  }));
  EXPECT_EQ(search("base").size(), count);
  EXPECT_THAT(search("base", State::kEnded), IsEmpty());
  EXPECT_THAT(search("absent"), IsEmpty());
}

TEST_P(RecordsTest, EveryFieldOfASandboxIsReplaced) {
  Records records = Open();
  Must(records.PutSandbox(Sample("a")));
  const SandboxRecord changed{"a",
                              "other",
                              "name",
                              "secret",
                              State::kIdle,
                              1,
                              {"kit", "image", {2, 3, 4}},
                              {"snapshot-a", true, 5, 6},
                              Time(7ms),
                              kNever,
                              Time(8ms),
                              {{"m", "1"}},
                              {{"E", "2"}},
                              "sealed",
                              "traffic",
                              {"u", "/w", true, "start", "ready", "su", "/sw", 17, 18},
                              {9s, true, false, true, 10s, 11s, true, 12s, 13},
                              {14us, 15us, 16},
                              "key",
                              "hash",
                              "reason",
                              "another"};
  Must(records.PutSandbox(changed));
  EXPECT_EQ(Must(records.FindSandbox("a")), changed);
  EXPECT_EQ(Must(records.UseOfTemplate("berth", "base")).count, 1);
}

TEST_P(RecordsTest, ForgetsOnlyWhatBelongsToEndedSandboxesAndStillCountsThem) {
  Records records = Open();
  SandboxRecord ended = Sample("a", "key");
  ended.state = State::kEnded;
  Must(records.PutSandbox(ended));
  Must(records.PutSandbox(Sample("running")));
  Must(records.AddSnapshot(Snapshot("asked", "")));
  Must(records.AddSnapshot(Snapshot("rolling", "", /*rolling=*/true)));
  Must(records.AddEvents(std::array{Event{"a"}, Event{"running"}}));
  EXPECT_FALSE(Must(records.ForgetEndedBefore(ended.end_at)));
  EXPECT_TRUE(Must(records.ForgetEndedBefore(Now())));
  EXPECT_EQ(Must(records.FindByIdempotencyKey("berth", "key")), std::nullopt);
  EXPECT_THAT(Must(records.LiveSandboxes()), ElementsAre(Sample("running")));
  EXPECT_THAT(Must(records.SnapshotsOf("a")), ElementsAre(Snapshot("asked", "")));
  EXPECT_THAT(Must(records.EventsOf("a", 0, 9)), IsEmpty());
  EXPECT_EQ(Must(records.EventsOf("running", 0, 9)).size(), 1);
  EXPECT_EQ(Must(records.UseOfTemplate("berth", "base")).count, 2);
}

TEST_P(RecordsTest, ASnapshotTakesTheNameAndThePlaceOfAnother) {
  Records records = Open();
  for (const auto& snapshot :
       {Snapshot("1", ""), Snapshot("2", ""), Snapshot("3", "n:t"), Snapshot("4", "n:t")}) {
    Must(records.AddSnapshot(snapshot));
  }
  EXPECT_EQ(Must(records.FindSnapshot("berth", "n:t")), Snapshot("4", "n:t"));
  EXPECT_FALSE(Must(records.RefersTo("snapshot-3")));
  EXPECT_THAT(
      Must(records.ArtifactsInUse()),
      testing::UnorderedElementsAre("kit", "image", "snapshot-1", "snapshot-2", "snapshot-4"));
}

TEST_P(RecordsTest, ATagGoesToTheLatestBuildThatIsReadyWhicheverEndsFirst) {
  Records records = Open();
  Templates templates = records.templates();
  const auto finish = [&](const char* id, Time created_at, BuildStatus status, const char* tags) {
    Must(templates.FinishBuild({.id = id,
                                .template_id = "t",
                                .status = status,
                                .created_at = created_at,
                                .wanted_tags = tags,
                                .stage = {.shape = {"kit", fmt::format("image-{}", id)}}}));
  };
  finish("second", Time(2ms), BuildStatus::kReady, "default");
  finish("first", Time(1ms), BuildStatus::kReady, "default,old");
  finish("third", Time(3ms), BuildStatus::kError, "default");
  EXPECT_EQ(Must(templates.FindTagged("t", "default")).value_or(BuildRecord()).id, "second");
  EXPECT_EQ(Must(templates.FindTagged("t", "old")).value_or(BuildRecord()).id, "first");
  EXPECT_TRUE(Must(records.RefersTo("image-first")));
  Must(templates.Delete("t"));
  EXPECT_THAT(Must(records.ArtifactsInUse()), IsEmpty());
}

TEST_P(RecordsTest, OnlyTheLatestEventsAreKept) {
  Records records = Open();
  Must(records.AddEvents(std::vector(kMaxEvents + 5, Event{"a"})));
  const auto events = Must(records.EventsOf("a", 0, 2 * kMaxEvents));
  EXPECT_EQ(events.size(), kMaxEvents);
  EXPECT_EQ(events.front().sequence, 6);
}

TEST_P(RecordsTest, AFailureInABatchUndoesItAndLeavesTheConnectionUsable) {
  const auto connection = Must(url_.empty() ? OpenSqlite(file_) : OpenPostgres(url_, ""));
  const auto add = [&](const std::vector<Cells>& names) {
    return Database(*connection).Atomically([&]() -> Result<> {
      TRY(connection->RunEach("INSERT INTO settings VALUES (?, '')", names));
      return {};
    });
  };
  EXPECT_FALSE(add({{"a"}, {"a"}, {"b"}}));
  Must(add({{"c"}, {"d"}}));
  EXPECT_THAT(Must(connection->Run("SELECT name FROM settings ORDER BY name")),
              ElementsAre(Cells{"c"}, Cells{"d"}));
}

TEST_P(RecordsTest, NodesThatStartTogetherAllWriteTheSameRows) {
  if (url_.empty()) GTEST_SKIP() << "SQLite has only one writer";
  const auto start = [&](Records records) {
    for (int i = 0; i < 300; ++i) {
      const std::string name = std::to_string(i);
      Must(records.tenants().PutKey({name, "berth"}, name));
      Must(records.templates().Put({name, name}));
    }
  };
  Records first = Open(), second = Open();
  auto other = std::async(std::launch::async, start, std::move(first));
  EXPECT_NO_THROW(start(std::move(second)));
  EXPECT_NO_THROW(other.get());
}

TEST_F(SqliteTest, ScrubbingLeavesNoTraceOfAnOverwrittenValue) {
  Records records = Open();
  SandboxRecord sandbox = Sample("a");
  sandbox.envs = {{"KEY", "canary" + std::string(9000, 'x') + "canary"}};
  const auto on_disk = [&] {
    return Must(ReadFile(file_)) + Must(ReadFile(file_.native() + "-wal"));
  };
  Must(records.PutSandbox(sandbox));
  Must(records.Scrub());
  EXPECT_THAT(on_disk(), HasSubstr("canary"));
  Must(records.PutSandbox(Sample("a")));
  Must(records.Scrub());
  EXPECT_THAT(on_disk(), Not(HasSubstr("canary")));
}

TEST_F(SqliteTest, KeysAreStoredHashedAndReplacedById) {
  Must(Open().tenants().PutKey({"env"}, "e2b_first"));
  Must(Open().tenants().PutKey({"env"}, "e2b_second"));
  EXPECT_FALSE(Must(Open().tenants().FindKey("e2b_first")));
  EXPECT_TRUE(Must(Open().tenants().FindKey("e2b_second")));
  EXPECT_THAT(Must(ReadFile(file_)), Not(HasSubstr("e2b_")));
}

TEST_F(SqliteTest, Version1OpensWholeAndKeepsGvisor) {
  SQLite::Database(file_.c_str(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec(Must(ReadFile(fs::path(__FILE__).replace_filename("version_1.sql"))));
  Records records = Open();
  EXPECT_THAT(Must(records.LiveSandboxes()), ElementsAre(Sample("a", "key")));
  EXPECT_TRUE(Must(records.tenants().FindKey("e2b_first")));
  EXPECT_EQ(Must(records.Setting("engine")), "gvisor");
}

TEST_F(SqliteTest, AllOfVersion4BecomesTheFirstTenants) {
  {
    SQLite::Database old(file_.c_str(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
    Must(Migrate(old, /*target=*/4));
    old.exec(R"(
      INSERT INTO snapshots VALUES ('1', 'n:t', 'a', 0, 5, '{"A":"1"}', 'kit', 'image', 1, 2, 3,
                                    'snapshot-1', 1, 4, 5);
      INSERT INTO secrets VALUES ('sec_1', 'token', 'random', 3, '{}', 1, 2, 'sealed');
      INSERT INTO template_use VALUES ('base', 7, 8);)");
  }
  Records records = Open();
  EXPECT_EQ(Must(records.FindSnapshot("berth", "n:t")), Snapshot("1", "n:t"));
  EXPECT_EQ(Must(records.FindSecretByToken("berth", "random")).value_or(SecretRecord()).sealed,
            "sealed");
  EXPECT_FALSE(Must(records.FindSecret("another", "sec_1")));
  Must(records.PutSandbox(Sample("a")));
  EXPECT_EQ(Must(records.UseOfTemplate("berth", "base")).count, 8);
}

TEST_P(RecordsTest, ANewDatabaseHasNoEngineYet) { EXPECT_EQ(Must(Open().Setting("engine")), ""); }

TEST_F(SqliteTest, RefusesALaterSchemaAndLeavesItAlone) {
  SQLite::Database later(file_.c_str(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
  later.exec("PRAGMA user_version = 99");
  EXPECT_THAT(Records::Open(file_).transform([](auto&&) { return 0; }),
              FailsWith(Code::kUnavailable, "later release"));
  EXPECT_EQ(later.execAndGet("PRAGMA user_version").getInt(), 99);
}

TEST_P(RecordsTest, AnyBytesComeBackAndAreFoundAgain) {
  Records records = Open();
  for (const std::string& text : {std::string("a\0b", 3), std::string("\xff\xfe"),
                                  std::string("\x01YQ=="), std::string("é?+a$1'")}) {
    Must(records.SetSetting(text, text + text));
    EXPECT_EQ(Must(records.Setting(text)), text + text);
    EXPECT_EQ(Must(records.SettingOr(text, "later")), text + text);
  }
}

TEST_P(RecordsTest, AFormerOwnerCannotWrite) {
  Records records = Open();
  SandboxRecord mine = Sample("a");
  mine.owner = "one";
  Must(records.PutSandbox(mine));
  Must(records.nodes().Beat({.id = "one"}));
  const auto take = [](SandboxRecord& record, bool owner_lost) -> Result<> {
    if (!owner_lost) return Fail(Code::kUnavailable, "it is alive");
    record.owner = "two";
    return {};
  };
  const NodeState earlier = Must(records.nodes().Beat({.id = "one"})).front();
  const NodeState latest = Must(records.nodes().Beat({.id = "one"})).front();
  Must(records.nodes().MarkLost(earlier));
  EXPECT_FALSE(records.nodes().Reassign("a", take));
  Must(records.PutSandbox(mine));

  Must(records.nodes().MarkLost(latest));
  Must(records.nodes().Reassign("a", take));
  EXPECT_TRUE(IsStale(records.PutSandbox(mine).error()));
  EXPECT_THAT(Must(records.LiveSandboxes("one")), IsEmpty());
  EXPECT_EQ(Must(records.LiveSandboxes("two")).at(0).epoch, 1);
  const NodeState back = Must(records.nodes().Beat({.id = "one"})).front();
  EXPECT_FALSE(back.node.lost);
  EXPECT_GT(back.changes, latest.changes);
}

TEST_P(RecordsTest, TheRateOfCreatesHoldsForAllThatShareThem) {
  Records one = Open(), other = Open();
  EXPECT_EQ(Must(one.tenants().CountCreate("berth", 2)), 0s);
  EXPECT_EQ(Must(other.tenants().CountCreate("berth", 2)), 0s);
  EXPECT_GT(Must(one.tenants().CountCreate("berth", 2)), 0s);
  EXPECT_EQ(Must(other.tenants().CountCreate("berth", 3)), 0s);
}

// The queries that no other test here makes, since each database must at least take them.
TEST_P(RecordsTest, StorageAndListsAddUp) {
  Records records = Open();
  SandboxRecord sandbox = Sample("a");
  sandbox.usage.cpu = 5us;
  sandbox.owner = "one";
  Must(records.PutSandbox(sandbox));
  Must(records.AddSnapshot(Snapshot("s", "saved:default")));
  Must(records.tenants().Put({"berth", Now(), {.storage_mib = 1}}));
  for (const char* file : {"x", "y"})
    Must(records.templates().PutUpload({file, "berth", "", 1 << 20, Time(1ms)}));
  Must(records.templates().PutUpload({"z", "berth", "app", 100, Now()}));
  Must(records.nodes().SetHolding("one", "berth", {1, 2, 3, 4}));

  EXPECT_EQ(Must(records.tenants().StoredBytes("berth")), 104);
  EXPECT_THAT(Must(records.tenants().TrimBuildFiles("berth")), ElementsAre("y"));
  EXPECT_EQ(Must(records.ListSnapshots("berth", "", "saved", {})).size(), 1);
  EXPECT_EQ(Must(records.ListSandboxes("berth", State::kRunning, {})).size(), 1);
  EXPECT_THAT(Must(records.ArtifactsInUse()), testing::Contains("snapshot-s"));
  EXPECT_EQ(Must(records.TotalsElsewhere("two", "berth")).usage.cpu, 5us);
  EXPECT_EQ(Must(records.TokensElsewhere("two")).at(0).access_token, "token");
  EXPECT_EQ(Must(records.nodes().HoldingElsewhere("two", "berth")), Holding(1, 2, 3, 4));
  EXPECT_EQ(Must(records.nodes().HoldingElsewhere("one", "berth")), Holding());
  sandbox.state = State::kEnded;
  Must(records.PutSandbox(sandbox));
  EXPECT_EQ(Must(records.tenants().TotalsOf("berth")).usage.cpu, 5us);
  EXPECT_EQ(records.tenants().Delete("berth").error().code, Code::kConflict);
}

TEST_F(SqliteTest, EveryRowIsCopiedToPostgresAndOnlyOnce) {
  const std::string url = EmptyPostgres();
  if (url.empty()) GTEST_SKIP() << "BERTH_TEST_DATABASE is not set; use scripts/lib/with-postgres";
  Records own = Open(), shared = Must(Records::Connect(url));
  Must(own.tenants().PutKey({"env", "berth"}, "e2b_key"));
  for (int i = 0; i < 250; ++i) Must(own.PutSandbox(Sample(std::to_string(i))));
  Must(own.CopyInto(shared));
  EXPECT_THAT(Must(shared.LiveSandboxes()),
              testing::UnorderedElementsAreArray(Must(own.LiveSandboxes())));
  EXPECT_EQ(Must(shared.UseOfTemplate("berth", "base")).count, 250);
  EXPECT_EQ(own.CopyInto(shared).error().code, Code::kConflict);
}

}  // namespace
}  // namespace berth::records
