// What the server must remember across restarts, in SQLite.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/text.h"
#include "base/time.h"

namespace SQLite {
class Database;
}

namespace berth::records {

struct SandboxRecord {
  std::string id;
  std::string template_id;
  std::string access_token;
  uint32_t slot = 0;
  uint32_t vcpus = 0;
  uint32_t memory_mib = 0;
  uint32_t disk_mib = 0;
  Time started_at;
  Time end_at;
  StringMap metadata;
  std::string idempotency_key;  // Empty if the create had none.
  std::string request_hash;     // Of the create that had that key.
  std::string end_reason;       // Empty while it runs.

  bool operator==(const SandboxRecord&) const = default;
};

struct TemplateUse {
  int64_t count = 0;
  std::optional<Time> last;
};

// A write has reached the operating system when it returns, so it survives a crash of the server.
class Records {
 public:
  // Creates the database, or migrates it. Refuses one from a later release.
  static Result<Records> Open(const fs::path& file);
  Records(Records&&) noexcept;
  ~Records();

  // Empty if it was never set.
  Result<std::string> Setting(std::string_view name);
  Result<> SetSetting(std::string_view name, std::string_view value);

  // Replaces the key of that name. Only its hash is stored.
  Result<> SetApiKey(std::string_view name, std::string_view key);
  Result<bool> HasApiKey(std::string_view key);

  Result<> AddSandbox(const SandboxRecord& sandbox);
  Result<> SetEndTime(std::string_view id, Time end_at);
  Result<> EndSandbox(std::string_view id, std::string_view reason, Time now);
  Result<std::vector<SandboxRecord>> RunningSandboxes();
  Result<std::optional<SandboxRecord>> FindByIdempotencyKey(std::string_view key);
  Result<> ForgetEndedBefore(Time time);
  // How many sandboxes were ever made from it, and when the last was.
  Result<TemplateUse> UseOfTemplate(std::string_view id);

 private:
  explicit Records(std::unique_ptr<SQLite::Database> database);

  std::unique_ptr<SQLite::Database> database_;
};

}  // namespace berth::records
