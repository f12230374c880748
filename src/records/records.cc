#include "records/records.h"

#include <ranges>

#include "records/columns.h"
#include "records/counts.h"
#include "records/postgres_schema.h"

namespace berth::records {

Records::Records(std::unique_ptr<Connection> connection)
    : connection_(std::move(connection)), database_(std::make_unique<Database>(*connection_)) {}
Records::Records(Records&&) noexcept = default;
Records::~Records() = default;

Result<Records> Records::Open(const fs::path& file) { return Records(TRY(OpenSqlite(file))); }

Result<Records> Records::Connect(std::string url, std::string authority_file) {
  return Records(TRY(OpenPostgres(std::move(url), std::move(authority_file))));
}

Result<> Records::Probe(const std::string& url, const std::string& authority_file) {
  return ProbePostgres(url, authority_file);
}

Result<> Records::PrepareToConnect() { return LoadPostgres(); }

Task<Result<>> Records::Sync() { return connection_->Sync(); }

Result<> Records::Scrub() { return connection_->Scrub(); }

Task<Result<>> Records::CopyTo(fs::path file, std::function<Result<>()> at_end) {
  CO_TRY(co_await connection_->CopyTo(std::move(file)));
  co_return at_end();
}

Result<> Records::CopyInto(Records& shared) { return CopyRows(*connection_, *shared.connection_); }

Result<> Records::Ping() { return database_->Execute("SELECT 1"); }

Result<std::string> Records::Setting(std::string_view name) {
  const auto values =
      TRY(database_->Query<std::string>("SELECT value FROM settings WHERE name = ?", name));
  return values.empty() ? "" : values.front();
}

Result<> Records::SetSetting(std::string_view name, std::string_view value) {
  return database_->Execute(
      "INSERT INTO settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value",
      name, value);
}

Result<std::string> Records::SettingOr(std::string_view name, std::string_view value) {
  TRY(database_->Execute("INSERT INTO settings VALUES (?, ?) ON CONFLICT DO NOTHING", name, value));
  return Setting(name);
}

Result<> Records::PutSandbox(const SandboxRecord& sandbox) {
  static const std::string sql = Database::Upsert<SandboxRecord>("sandboxes") +
                                 " WHERE sandboxes.epoch = excluded.epoch RETURNING 1";
  if (!TRY(database_->Query<int>(sql, sandbox)).empty()) return {};
  return Failure(Error{Code::kUnavailable, "the sandbox has moved to another node; retry", ESTALE});
}

Result<> Records::SetUsage(std::span<const SandboxRecord* const> sandboxes) {
  const std::string sql = fmt::format("UPDATE sandboxes SET {} = ? WHERE id = ? AND epoch = ?",
                                      fmt::join(ColumnNames<Usage>(), " = ?, "));
  std::vector<Cells> each;
  for (const auto* sandbox : sandboxes)
    each.push_back(Database::CellsOf(sandbox->usage, sandbox->id, sandbox->epoch));
  return database_->Atomically([&]() -> Result<> {
    TRY(database_->QueryEach<int>(sql, each));
    return {};
  });
}

Result<std::optional<SandboxRecord>> Records::FindSandbox(std::string_view id) {
  return database_->SelectOne<SandboxRecord>("sandboxes WHERE id = ?", id);
}

Result<std::optional<SandboxRecord>> Records::FindByIdempotencyKey(std::string_view tenant,
                                                                   std::string_view key) {
  return database_->SelectOne<SandboxRecord>("sandboxes WHERE tenant = ? AND idempotency_key = ?",
                                             tenant, key);
}

Result<std::vector<SandboxRecord>> Records::LiveSandboxes(std::string_view owner) {
  auto live = TRY(
      database_->Select<SandboxRecord>("sandboxes WHERE owner = ? AND state <> 'ended'", owner));
  std::ranges::sort(live, {}, &SandboxRecord::started_at);
  return live;
}

Result<std::vector<SandboxRecord>> Records::LiveElsewhere(std::string_view owner,
                                                          std::string_view tenant,
                                                          const PageQuery& page, bool ascending) {
  // Adding 0 keeps both databases from walking the index of all, when they can use that of the
  // live.
  return database_->Select<SandboxRecord>(
      fmt::format(
          "sandboxes WHERE owner <> ? AND +tenant = ? AND state <> 'ended' AND "
          "(started_at_ms + 0, id) {0} (?, ?) ORDER BY started_at_ms + 0 {1}, id {1} LIMIT ?",
          ascending ? ">" : "<", ascending ? "ASC" : "DESC"),
      owner, tenant, page.before.first, page.before.second, page.limit);
}

Result<std::vector<SandboxToken>> Records::TokensElsewhere(std::string_view owner) {
  return database_->Select<SandboxToken>(
      "sandboxes WHERE owner <> ? AND state <> 'ended' AND (state <> 'paused' OR auto_resume = 1)",
      owner);
}

Result<Totals> Records::TotalsElsewhere(std::string_view owner, std::string_view tenant) {
  return TRY(database_->Query<Totals>(fmt::format("SELECT COUNT(*), SUM({}) FROM sandboxes WHERE "
                                                  "owner <> ? AND +tenant = ? AND state <> 'ended'",
                                                  fmt::join(ColumnNames<Usage>(), "), SUM(")),
                                      owner, tenant))
      .front();
}

Result<std::optional<SandboxRecord>> Records::FindMadeFrom(std::string_view template_id) {
  return database_->SelectOne<SandboxRecord>(
      "sandboxes WHERE template_id = ? AND state <> 'ended' LIMIT 1", template_id);
}

Result<std::vector<SandboxRecord>> Records::ListSandboxes(std::string_view tenant,
                                                          std::optional<State> state,
                                                          const PageQuery& page) {
  // A unary plus keeps SQLite from walking the index of all, when it can use that of the live.
  const bool live = state && state != State::kEnded;
  return database_->Select<SandboxRecord>(
      fmt::format("sandboxes WHERE {0}tenant = ? AND {1} ? IN ('', state) AND ({0}started_at_ms, "
                  "id) < (?, ?) "
                  "ORDER BY {0}started_at_ms DESC, id DESC LIMIT ?",
                  live ? "+" : "", live ? "state <> 'ended' AND" : ""),
      tenant, state ? NameOf(*state) : "", page.before.first, page.before.second, page.limit);
}

Result<Candidates> Records::SearchSandboxes(std::string_view tenant, std::optional<State> state,
                                            const PageQuery& page, std::string_view lower_text,
                                            size_t stretch) {
  // Only letters and digits are sure to stand in JSON, and in a pattern, as they are.
  std::string pattern = "%";
  for (const char letter : lower_text.substr(0, 100))
    pattern += std::isalnum(static_cast<uint8_t>(letter)) ? letter : '%';
  const auto& [time, id] = page.before;
  const auto last =
      TRY(database_->SelectOne<Place>("sandboxes WHERE tenant = ? AND (started_at_ms, id) < (?, ?) "
                                      "ORDER BY started_at_ms DESC, id DESC LIMIT 1 OFFSET ?",
                                      tenant, time, id, stretch - 1));
  Candidates found;
  if (last) found.last_searched.emplace(last->started_at, last->id);
  found.rows = TRY(database_->Select<SandboxRecord>(
      "sandboxes WHERE tenant = ? AND (started_at_ms, id) < (?, ?) AND (started_at_ms, id) >= "
      "(?, ?) AND ? IN ('', state) AND lower(id || template_id || template_name || metadata) "
      "LIKE ? ORDER BY started_at_ms DESC, id DESC LIMIT ?",
      tenant, time, id, last.value_or({}), state ? NameOf(*state) : "", pattern + "%", page.limit));
  return found;
}

Result<bool> Records::ForgetEndedBefore(Time time) {
  const auto ids = TRY(database_->Query<std::string>(
      "SELECT id FROM sandboxes WHERE state = 'ended' AND end_at_ms < ? LIMIT 20", time));
  TRY(database_->Atomically([&]() -> Result<> {
    for (const std::string& id : ids) {
      TRY(database_->Execute("DELETE FROM events WHERE sandbox_id IN (?, ?)", id, EgressLogOf(id)));
      TRY(database_->Execute("DELETE FROM snapshots WHERE sandbox_id = ? AND rolling = 1", id));
      TRY(database_->Execute("DELETE FROM sandboxes WHERE id = ?", id));
    }
    return {};
  }));
  return !ids.empty();
}

Result<TemplateUse> Records::UseOfTemplate(std::string_view tenant, std::string_view id) {
  return TRY(database_->SelectOne<TemplateUse>("template_use WHERE tenant = ? AND template_id = ?",
                                               tenant, id))
      .value_or(TemplateUse());
}

Result<> Records::AddSnapshot(const SnapshotRecord& snapshot) {
  return database_->Atomically([&]() -> Result<> {
    TRY(database_->Execute("DELETE FROM snapshots WHERE tenant = ? AND name = ?", snapshot.tenant,
                           snapshot.name));
    return database_->Put("snapshots", snapshot);
  });
}

Result<> Records::DeleteSnapshot(std::string_view id) {
  return database_->Execute("DELETE FROM snapshots WHERE id = ?", id);
}

Result<std::optional<SnapshotRecord>> Records::FindSnapshot(std::string_view tenant,
                                                            std::string_view id_or_name) {
  return database_->SelectOne<SnapshotRecord>(
      "snapshots WHERE (id = ?1 AND +tenant = ?2) OR (name = ?1 AND tenant = ?2)", id_or_name,
      tenant);
}

Result<std::vector<SnapshotRecord>> Records::ListSnapshots(std::string_view tenant,
                                                           std::string_view sandbox_id,
                                                           std::string_view id_or_name,
                                                           const PageQuery& page) {
  return database_->Select<SnapshotRecord>(
      "snapshots WHERE tenant = ?6 AND rolling = 0 AND ?1 IN ('', sandbox_id) "
      "AND ?2 IN ('', id, id || ':default', name, substr(name, 1, instr(name, ':') - 1)) "
      "AND (created_at_ms, id) < (?3, ?4) ORDER BY created_at_ms DESC, id DESC LIMIT ?5",
      sandbox_id, id_or_name, page.before.first, page.before.second, page.limit, tenant);
}

Result<std::vector<SnapshotRecord>> Records::SnapshotsOf(std::string_view sandbox_id) {
  return database_->Select<SnapshotRecord>(
      "snapshots WHERE sandbox_id = ? ORDER BY created_at_ms DESC, id DESC", sandbox_id);
}

Result<bool> Records::RefersTo(std::string_view artifact) {
  return !TRY(database_->Query<int>(
                  "SELECT 1 FROM sandboxes WHERE artifact = ?1 UNION ALL "
                  "SELECT 1 FROM sandboxes WHERE image = ?1 AND state <> 'ended' UNION ALL "
                  "SELECT 1 FROM snapshots WHERE artifact = ?1 OR image = ?1 UNION ALL "
                  "SELECT 1 FROM step_cache WHERE artifact = ?1 OR image = ?1 UNION ALL "
                  "SELECT 1 FROM builds WHERE artifact = ?1 OR image = ?1 OR started_artifact = ?1 "
                  "LIMIT 1",
                  artifact))
              .empty();
}

Result<std::vector<std::string>> Records::ArtifactsInUse() {
  return database_->Query<std::string>(
      "WITH users AS (SELECT kit, image, artifact FROM sandboxes WHERE state <> 'ended' "
      "UNION ALL SELECT kit, image, artifact FROM snapshots "
      "UNION ALL SELECT kit, image, artifact FROM step_cache "
      "UNION ALL SELECT kit, image, artifact FROM builds WHERE image <> '' "
      "UNION ALL SELECT kit, image, started_artifact FROM builds WHERE image <> '') "
      "SELECT kit FROM users UNION SELECT image FROM users UNION SELECT artifact FROM users");
}

Result<> Records::PutSecret(const SecretRecord& secret) {
  const bool is_new = !TRY(FindSecret(secret.tenant, secret.id));
  return database_->Atomically([&]() -> Result<> {
    TRY(database_->Put("secrets", secret));
    return is_new ? CheckCount(*database_, kSecretCount, secret.tenant) : Ok();
  });
}

Result<> Records::DeleteSecret(std::string_view id) {
  return database_->Execute("DELETE FROM secrets WHERE id = ?", id);
}

Result<std::optional<SecretRecord>> Records::FindSecret(std::string_view tenant,
                                                        std::string_view id_or_name) {
  return database_->SelectOne<SecretRecord>(
      "secrets WHERE (id = ?1 AND +tenant = ?2) OR (name = ?1 AND tenant = ?2)", id_or_name,
      tenant);
}

Result<std::optional<SecretRecord>> Records::FindSecretByToken(std::string_view tenant,
                                                               std::string_view token) {
  return database_->SelectOne<SecretRecord>("secrets WHERE token = ? AND tenant = ?", token,
                                            tenant);
}

Result<std::vector<SecretRecord>> Records::ListSecrets(std::string_view tenant,
                                                       const PageQuery& page) {
  return database_->Select<SecretRecord>(
      "secrets WHERE tenant = ? AND (created_at_ms, id) < (?, ?) "
      "ORDER BY created_at_ms DESC, id DESC LIMIT ?",
      tenant, page.before.first, page.before.second, page.limit);
}

Result<std::vector<SecretRecord>> Records::AllSecrets() {
  return database_->Select<SecretRecord>("secrets");
}

Result<> Records::AddEvents(std::span<const Event> events) {
  std::vector<Cells> each;
  for (const Event& event : events)
    each.push_back(Database::CellsOf(event.sandbox_id, event.at, event.kind, event.detail));
  return database_->Atomically([&]() -> Result<> {
    const auto sequences = TRY(database_->QueryEach<int64_t>(
        "INSERT INTO events SELECT ?1, COALESCE(MAX(sequence), 0) + 1, ?2, ?3, ?4 "
        "FROM events WHERE sandbox_id = ?1 RETURNING sequence",
        each));
    for (const auto& [event, sequence] : std::views::zip(events, sequences)) {
      if (sequence <= kMaxEvents) continue;
      TRY(database_->Execute("DELETE FROM events WHERE sandbox_id = ? AND sequence <= ?",
                             event.sandbox_id, sequence - kMaxEvents));
    }
    return {};
  });
}

Result<std::vector<Event>> Records::EventsOf(std::string_view sandbox_id, int64_t after_sequence,
                                             size_t limit) {
  return database_->Select<Event>(
      "events WHERE sandbox_id = ? AND sequence > ? ORDER BY sequence LIMIT ?", sandbox_id,
      after_sequence, limit);
}

}  // namespace berth::records
