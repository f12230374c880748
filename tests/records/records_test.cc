#include "records/records.h"

#include <SQLiteCpp/Database.h>

#include "support/testing.h"

namespace berth::records {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class RecordsTest : public testing::Test {
 protected:
  Records Open() { return Must(Records::Open(file_)); }

  static SandboxRecord Sample(std::string id, std::string idempotency_key = {}) {
    return {.id = std::move(id),
            .template_id = "base",
            .access_token = "token",
            .slot = 7,
            .vcpus = 2,
            .memory_mib = 512,
            .disk_mib = 1024,
            .started_at = Time(1'700'000'000'001ms),
            .end_at = Time(1'700'000'300'001ms),
            .metadata = {{"it's", "\"; DROP TABLE sandboxes; é"}},
            .idempotency_key = std::move(idempotency_key)};
  }

  TempFolder folder_;
  fs::path file_ = folder_.path() / "records.db";
};

TEST_F(RecordsTest, ASandboxComesBackWholeAfterReopening) {
  Must(Open().AddSandbox(Sample("a", "key")));
  Records records = Open();
  EXPECT_THAT(Must(records.RunningSandboxes()), ElementsAre(Sample("a", "key")));
  EXPECT_EQ(Must(records.FindByIdempotencyKey("key")), Sample("a", "key"));
  EXPECT_EQ(Must(records.FindByIdempotencyKey("")), std::nullopt);
}

TEST_F(RecordsTest, TheFirstReasonForEndingStays) {
  Records records = Open();
  Must(records.AddSandbox(Sample("a", "key")));
  Must(records.EndSandbox("a", "timeout", Now()));
  Must(records.EndSandbox("a", "killed", Now()));
  EXPECT_THAT(Must(records.RunningSandboxes()), IsEmpty());
  EXPECT_EQ(Must(records.FindByIdempotencyKey("key"))->end_reason, "timeout");
}

TEST_F(RecordsTest, ForgetsOnlyEndedSandboxesAndStillCountsThem) {
  Records records = Open();
  Must(records.AddSandbox(Sample("ended", "key")));
  Must(records.AddSandbox(Sample("running")));
  Must(records.EndSandbox("ended", "killed", Now()));
  Must(records.ForgetEndedBefore(Now() + 1s));
  EXPECT_EQ(Must(records.FindByIdempotencyKey("key")), std::nullopt);
  EXPECT_THAT(Must(records.RunningSandboxes()), ElementsAre(Sample("running")));
  EXPECT_EQ(Must(records.UseOfTemplate("base")).count, 2);
}

TEST_F(RecordsTest, KeysAreStoredHashedAndReplacedByName) {
  Must(Open().SetApiKey("env", "e2b_first"));
  Must(Open().SetApiKey("env", "e2b_second"));
  EXPECT_FALSE(Must(Open().HasApiKey("e2b_first")));
  EXPECT_TRUE(Must(Open().HasApiKey("e2b_second")));
  EXPECT_THAT(Must(ReadFile(file_)), Not(HasSubstr("e2b_")));
}

TEST_F(RecordsTest, Version1OpensWholeAndKeepsGvisor) {
  SQLite::Database(file_.c_str(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec(Must(ReadFile(fs::path(__FILE__).replace_filename("version_1.sql"))));
  Records records = Open();
  EXPECT_THAT(Must(records.RunningSandboxes()), ElementsAre(Sample("a", "key")));
  EXPECT_TRUE(Must(records.HasApiKey("e2b_first")));
  EXPECT_EQ(Must(records.Setting("engine")), "gvisor");
}

TEST_F(RecordsTest, ANewDatabaseHasNoEngineYet) { EXPECT_EQ(Must(Open().Setting("engine")), ""); }

TEST_F(RecordsTest, RefusesALaterSchemaAndLeavesItAlone) {
  SQLite::Database later(file_.c_str(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE);
  later.exec("PRAGMA user_version = 99");
  EXPECT_THAT(Records::Open(file_).map([](auto&&) { return 0; }),
              FailsWith(Code::kUnavailable, "later release"));
  EXPECT_EQ(later.execAndGet("PRAGMA user_version").getInt(), 99);
}

}  // namespace
}  // namespace berth::records
