#include "records/records.h"

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>

#include <span>

#include "base/json.h"
#include "base/random.h"
#include "crypto/digest.h"

namespace berth::records {
namespace {

// Entry N takes the schema from version N to N + 1. Never edit one that has been released.
constexpr std::array kMigrations = {R"(
  CREATE TABLE api_keys (
    name TEXT PRIMARY KEY,
    sha256 TEXT NOT NULL UNIQUE
  );
  CREATE TABLE sandboxes (
    id TEXT PRIMARY KEY,
    template_id TEXT NOT NULL,
    access_token TEXT NOT NULL,
    slot INTEGER NOT NULL,
    vcpus INTEGER NOT NULL,
    memory_mib INTEGER NOT NULL,
    disk_mib INTEGER NOT NULL,
    started_at_ms BIGINT NOT NULL,
    end_at_ms BIGINT NOT NULL,
    metadata TEXT NOT NULL,
    idempotency_key TEXT,
    request_hash TEXT NOT NULL,
    end_reason TEXT
  );
  CREATE UNIQUE INDEX by_idempotency_key ON sandboxes (idempotency_key)
    WHERE idempotency_key IS NOT NULL;
  CREATE TABLE template_use (
    template_id TEXT PRIMARY KEY,
    sandboxes BIGINT NOT NULL,
    last_at_ms BIGINT NOT NULL
  );
  CREATE TRIGGER count_template_use AFTER INSERT ON sandboxes BEGIN
    INSERT INTO template_use VALUES (NEW.template_id, 1, NEW.started_at_ms)
    ON CONFLICT DO UPDATE SET sandboxes = sandboxes + 1, last_at_ms = NEW.started_at_ms;
  END;
)",
                                    R"(
  CREATE TABLE settings (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
  );
  INSERT INTO settings SELECT 'engine', 'gvisor' WHERE EXISTS (SELECT * FROM api_keys);
)"};

constexpr std::string_view kColumns =
    "id, template_id, access_token, slot, vcpus, memory_mib, disk_mib, started_at_ms, end_at_ms, "
    "metadata, idempotency_key, request_hash, end_reason";

int64_t Milliseconds(Time time) { return time.time_since_epoch().count(); }
Time TimeIn(const SQLite::Column& column) {
  return Time(std::chrono::milliseconds(column.getInt64()));
}

template <class... Values>
Result<> Execute(SQLite::Database& database, const std::string& sql, const Values&... values) {
  return Caught([&] {
    SQLite::Statement statement(database, sql);
    SQLite::bind(statement, values...);
    statement.exec();
    return Ok();
  });
}

template <class... Values>
Result<std::vector<SandboxRecord>> SelectSandboxes(SQLite::Database& database,
                                                   std::string_view where,
                                                   const Values&... values) {
  return Caught([&]() -> Result<std::vector<SandboxRecord>> {
    SQLite::Statement row(database,
                          fmt::format("SELECT {} FROM sandboxes WHERE {}", kColumns, where));
    int position = 0;
    (row.bind(++position, values), ...);
    std::ignore = position;
    std::vector<SandboxRecord> sandboxes;
    while (row.executeStep()) {
      const json::object metadata = {{"metadata", TRY(ParseObject(row.getColumn(9).getString()))}};
      sandboxes.push_back({row.getColumn(0), row.getColumn(1), row.getColumn(2), row.getColumn(3),
                           row.getColumn(4), row.getColumn(5), row.getColumn(6),
                           TimeIn(row.getColumn(7)), TimeIn(row.getColumn(8)),
                           TRY(Required<StringMap>(metadata, "metadata")), row.getColumn(10),
                           row.getColumn(11), row.getColumn(12)});
    }
    return sandboxes;
  });
}

Result<> Migrate(SQLite::Database& database) {
  SQLite::Transaction transaction(database);
  const size_t version = database.execAndGet("PRAGMA user_version").getUInt();
  if (version > kMigrations.size()) {
    return Fail(Code::kUnavailable,
                "the records have schema version {}, from a later release; this one reads up to {}",
                version, kMigrations.size());
  }
  for (const char* migration : std::span(kMigrations).subspan(version)) database.exec(migration);
  database.exec(fmt::format("PRAGMA user_version = {}", kMigrations.size()));
  transaction.commit();
  return {};
}

}  // namespace

Records::Records(std::unique_ptr<SQLite::Database> database) : database_(std::move(database)) {}
Records::Records(Records&&) noexcept = default;
Records::~Records() = default;

Result<Records> Records::Open(const fs::path& file) {
  return Caught([&]() -> Result<Records> {
    auto database = std::make_unique<SQLite::Database>(
        file.c_str(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE, /*aBusyTimeoutMs=*/5000);
    // NORMAL may lose the last writes in a power cut, which also ends the sandboxes they describe.
    database->exec(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY");
    TRY(Migrate(*database));
    return Records(std::move(database));
  });
}

Result<std::string> Records::Setting(std::string_view name) {
  return Caught([&]() -> Result<std::string> {
    SQLite::Statement row(*database_, "SELECT value FROM settings WHERE name = ?");
    row.bind(1, std::string(name));
    return row.executeStep() ? row.getColumn(0).getString() : "";
  });
}

Result<> Records::SetSetting(std::string_view name, std::string_view value) {
  return Execute(*database_,
                 "INSERT INTO settings VALUES (?, ?) "
                 "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                 std::string(name), std::string(value));
}

Result<> Records::SetApiKey(std::string_view name, std::string_view key) {
  return Execute(*database_,
                 "INSERT INTO api_keys VALUES (?, ?) "
                 "ON CONFLICT (name) DO UPDATE SET sha256 = excluded.sha256",
                 std::string(name), Hex(Sha256(key)));
}

Result<bool> Records::HasApiKey(std::string_view key) {
  return Caught([&]() -> Result<bool> {
    SQLite::Statement row(*database_, "SELECT 1 FROM api_keys WHERE sha256 = ?");
    row.bind(1, Hex(Sha256(key)));
    return row.executeStep();
  });
}

Result<> Records::AddSandbox(const SandboxRecord& sandbox) {
  return Execute(*database_,
                 fmt::format("INSERT INTO sandboxes ({}) "
                             "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULLIF(?, ''), ?, NULL)",
                             kColumns),
                 sandbox.id, sandbox.template_id, sandbox.access_token, sandbox.slot, sandbox.vcpus,
                 sandbox.memory_mib, sandbox.disk_mib, Milliseconds(sandbox.started_at),
                 Milliseconds(sandbox.end_at), Serialize(ToJson(sandbox.metadata)),
                 sandbox.idempotency_key, sandbox.request_hash);
}

Result<> Records::SetEndTime(std::string_view id, Time end_at) {
  return Execute(*database_, "UPDATE sandboxes SET end_at_ms = ? WHERE id = ?",
                 Milliseconds(end_at), std::string(id));
}

Result<> Records::EndSandbox(std::string_view id, std::string_view reason, Time now) {
  return Execute(*database_,
                 "UPDATE sandboxes SET end_reason = ?, end_at_ms = ? "
                 "WHERE id = ? AND end_reason IS NULL",
                 std::string(reason), Milliseconds(now), std::string(id));
}

Result<std::vector<SandboxRecord>> Records::RunningSandboxes() {
  return SelectSandboxes(*database_, "end_reason IS NULL ORDER BY started_at_ms");
}

Result<std::optional<SandboxRecord>> Records::FindByIdempotencyKey(std::string_view key) {
  auto found = TRY(SelectSandboxes(*database_, "idempotency_key = ?", std::string(key)));
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

Result<> Records::ForgetEndedBefore(Time time) {
  return Execute(*database_, "DELETE FROM sandboxes WHERE end_reason IS NOT NULL AND end_at_ms < ?",
                 Milliseconds(time));
}

Result<TemplateUse> Records::UseOfTemplate(std::string_view id) {
  return Caught([&]() -> Result<TemplateUse> {
    SQLite::Statement row(*database_,
                          "SELECT sandboxes, last_at_ms FROM template_use WHERE template_id = ?");
    row.bind(1, std::string(id));
    if (!row.executeStep()) return TemplateUse();
    return TemplateUse{row.getColumn(0).getInt64(), TimeIn(row.getColumn(1))};
  });
}

}  // namespace berth::records
