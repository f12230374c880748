#include "records/tenants.h"

#include "base/random.h"
#include "crypto/digest.h"
#include "records/columns.h"

namespace berth::records {

Result<> Tenants::Put(const TenantRecord& tenant) { return database_.Put("tenants", tenant); }

Result<std::optional<TenantRecord>> Tenants::Find(std::string_view name) {
  return database_.SelectOne<TenantRecord>("tenants WHERE name = ?", name);
}

Result<std::vector<TenantRecord>> Tenants::List(const PageQuery& page) {
  return database_.Select<TenantRecord>(
      "tenants WHERE (created_at_ms, name) < (?, ?) ORDER BY created_at_ms DESC, name DESC LIMIT ?",
      page.before.first, page.before.second, page.limit);
}

Result<> Tenants::Delete(std::string_view name) {
  const auto owned = TRY(database_.Query<std::string>(
      "SELECT 'sandboxes' FROM sandboxes WHERE tenant = ?1 AND state <> 'ended' UNION ALL "
      "SELECT 'snapshots' FROM snapshots WHERE tenant = ?1 AND rolling = 0 UNION ALL "
      "SELECT 'templates' FROM templates WHERE tenant = ?1 UNION ALL "
      "SELECT 'secrets' FROM secrets WHERE tenant = ?1 UNION ALL "
      "SELECT 'webhooks' FROM webhooks WHERE tenant = ?1 UNION ALL "
      "SELECT 'images' FROM uploads WHERE tenant = ?1 AND image IS NOT NULL LIMIT 1",
      name));
  if (!owned.empty()) return Fail(Code::kConflict, "tenant '{}' still has {}", name, owned.front());
  return database_.Atomically([&]() -> Result<> {
    TRY(database_.Execute("DELETE FROM events WHERE sandbox_id = ?", AuditLogOf(name)));
    // With no owner, an ended sandbox waits to be forgotten as any other does.
    for (const char* sql :
         {"UPDATE sandboxes SET tenant = '', idempotency_key = NULL WHERE tenant = ?",
          "UPDATE snapshots SET tenant = '' WHERE tenant = ?",
          "DELETE FROM uploads WHERE tenant = ?", "DELETE FROM step_cache WHERE tenant = ?",
          "DELETE FROM template_use WHERE tenant = ?", "DELETE FROM api_keys WHERE tenant = ?",
          "DELETE FROM rates WHERE tenant = ?", "DELETE FROM tenants WHERE name = ?"}) {
      TRY(database_.Execute(sql, name));
    }
    return {};
  });
}

// A minute's worth may come at once.
Result<std::chrono::microseconds> Tenants::CountCreate(std::string_view name, int64_t per_minute) {
  using std::chrono::microseconds;
  const microseconds now = Now().time_since_epoch(), interval = microseconds(1min) / per_minute;
  microseconds wait{};
  TRY(database_.Atomically([&]() -> Result<> {
    const auto clear_at = TRY(database_.Query<microseconds>(
        "INSERT INTO rates VALUES (?1, ?2, ?3) ON CONFLICT (tenant) DO UPDATE SET per_minute = ?2, "
        "clear_at_us = CASE WHEN rates.per_minute = ?2 AND rates.clear_at_us > ?3 "
        "THEN rates.clear_at_us ELSE ?3 END RETURNING clear_at_us",
        name, per_minute, now));
    wait = std::max(clear_at.front() - now - (per_minute - 1) * interval, microseconds());
    if (wait > 0s) return {};
    return database_.Execute("UPDATE rates SET clear_at_us = clear_at_us + ? WHERE tenant = ?",
                             interval, name);
  }));
  return wait;
}

Result<Totals> Tenants::TotalsOf(std::string_view name) {
  const auto created = TRY(
      database_.Query<int64_t>("SELECT SUM(sandboxes) FROM template_use WHERE tenant = ?", name));
  const auto usage =
      TRY(database_.Query<Usage>("SELECT cpu_us, 0, resident_mib_ms, nominal_vcpu_ms, "
                                 "nominal_mib_ms FROM tenants WHERE name = ?",
                                 name));
  return Totals{created.front(), usage.empty() ? Usage() : usage.front()};
}

Result<int64_t> Tenants::StoredBytes(std::string_view name) {
  return TRY(database_.Query<int64_t>(
                 "WITH own AS (SELECT * FROM builds WHERE template_id IN (SELECT id FROM templates "
                 "WHERE tenant = ?1)) "
                 "SELECT SUM(bytes) FROM ("
                 "SELECT artifact, stored_bytes AS bytes FROM sandboxes WHERE +tenant = ?1 AND "
                 "artifact IS NOT NULL "
                 "UNION SELECT artifact, stored_bytes FROM snapshots WHERE tenant = ?1 "
                 "UNION SELECT artifact, stored_bytes FROM own "
                 "UNION SELECT started_artifact, started_stored_bytes FROM own "
                 "UNION SELECT name, bytes FROM images WHERE name IN (SELECT image FROM own "
                 "UNION SELECT image FROM snapshots WHERE tenant = ?1 "
                 "UNION SELECT image FROM sandboxes WHERE +tenant = ?1 AND state <> 'ended') "
                 "UNION SELECT file, bytes FROM uploads WHERE tenant = ?1 AND image IS NOT NULL) "
                 "AS stored",
                 name))
      .front();
}

Result<std::vector<std::string>> Tenants::TrimBuildFiles(std::string_view name) {
  return database_.Query<std::string>(
      "DELETE FROM uploads WHERE file IN (SELECT file FROM ("
      "SELECT file, SUM(bytes) OVER newest AS total, ROW_NUMBER() OVER newest AS place FROM "
      "uploads "
      "WHERE tenant = ?1 AND image IS NULL WINDOW newest AS (ORDER BY at_ms DESC, file)) AS ranked "
      "WHERE place > 1 AND total > (SELECT max_storage_mib * 1048576 FROM tenants "
      "WHERE name = ?1 AND max_storage_mib > 0)) RETURNING file",
      name);
}

Result<> Tenants::PutKey(KeyRecord key, std::string_view secret) {
  key.sha256 = Hex(Sha256(secret));
  return database_.Atomically([&] { return database_.Put("api_keys", key); });
}

Result<std::optional<KeyRecord>> Tenants::FindKey(std::string_view secret) {
  return database_.SelectOne<KeyRecord>("api_keys WHERE sha256 = ?", Hex(Sha256(secret)));
}

Result<std::vector<KeyRecord>> Tenants::KeysOf(std::string_view tenant) {
  return database_.Select<KeyRecord>("api_keys WHERE tenant = ? ORDER BY created_at_ms, id",
                                     tenant);
}

Result<bool> Tenants::DeleteKey(std::string_view tenant, std::string_view id) {
  return !TRY(database_.Query<int>("DELETE FROM api_keys WHERE tenant = ? AND id = ? RETURNING 1",
                                   tenant, id))
              .empty();
}

}  // namespace berth::records
