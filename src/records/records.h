// What the server must remember across restarts, in SQLite or PostgreSQL.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/async.h"
#include "base/fd.h"
#include "records/nodes.h"
#include "records/templates.h"
#include "records/tenants.h"
#include "records/types.h"
#include "records/webhooks.h"

namespace berth::records {

// Of each sandbox. Older ones are dropped.
inline constexpr int64_t kMaxEvents = 10'000;

class Connection;

struct SandboxToken {
  std::string sandbox_id;
  std::string access_token;
};

// Whether a write failed because another node has the sandbox now.
inline bool IsStale(const Error& error) { return error.error_number == ESTALE; }
// Whether it may have taken effect although it failed.
inline bool IsInDoubt(const Error& error) { return error.error_number == EINPROGRESS; }

struct Candidates {
  std::vector<SandboxRecord> rows;
  std::optional<std::pair<Time, std::string>> last_searched;  // Unless it reached the oldest.
};

struct TemplateUse {
  int64_t count = 0;
  Time last;
};

// A write has reached the operating system when it returns, so it survives a crash of the server.
class Records {
 public:
  // Creates the database, or migrates it. Refuses one from a later release.
  static Result<Records> Open(const fs::path& file);
  // The same on PostgreSQL. While that is out of reach, calls fail with kUnavailable.
  static Result<Records> Connect(std::string url, std::string authority_file = {});
  // Fails unless that could sign in. It changes nothing.
  static Result<> Probe(const std::string& url, const std::string& authority_file);
  // Loads the library that Connect needs, for a process that is about to change its root.
  static Result<> PrepareToConnect();
  Records(Records&&) noexcept;
  ~Records();

  // Makes the writes so far survive a power cut.
  Task<Result<>> Sync();
  // Removes the last traces of what has been deleted or overwritten. It is quick after Sync.
  Result<> Scrub();

  // Copies them to a new file, while other tasks go on. The copy is as they are when it calls
  // `at_end`.
  Task<Result<>> CopyTo(fs::path file, std::function<Result<>()> at_end);

  // Copies them from SQLite into PostgreSQL, which must not be in use yet.
  Result<> CopyInto(Records& shared);
  // Fails unless they can be reached.
  Result<> Ping();

  // Empty if it was never set.
  Result<std::string> Setting(std::string_view name);
  Result<> SetSetting(std::string_view name, std::string_view value);

  // Sets it unless it is set, and gives what it then is.
  Result<std::string> SettingOr(std::string_view name, std::string_view value);

  Nodes nodes() { return Nodes(*database_); }
  Tenants tenants() { return Tenants(*database_); }
  Webhooks webhooks() { return Webhooks(*database_); }

  // Adds it, or replaces it if its epoch is the same.
  Result<> PutSandbox(const SandboxRecord& sandbox);
  Result<> SetUsage(std::span<const SandboxRecord* const> sandboxes);
  Result<std::optional<SandboxRecord>> FindSandbox(std::string_view id);
  Result<std::optional<SandboxRecord>> FindByIdempotencyKey(std::string_view tenant,
                                                            std::string_view key);
  // Those of one node that have not ended, oldest first.
  Result<std::vector<SandboxRecord>> LiveSandboxes(std::string_view owner = {});
  // These are of all other nodes' that have not. If `ascending`, the page is of those after it.
  Result<std::vector<SandboxRecord>> LiveElsewhere(std::string_view owner, std::string_view tenant,
                                                   const PageQuery& page, bool ascending);
  Result<std::vector<SandboxToken>> TokensElsewhere(std::string_view owner);
  Result<Totals> TotalsElsewhere(std::string_view owner, std::string_view tenant);
  // One that has not ended, of any node.
  Result<std::optional<SandboxRecord>> FindMadeFrom(std::string_view template_id);
  Result<std::vector<SandboxRecord>> ListSandboxes(std::string_view tenant,
                                                   std::optional<State> state,
                                                   const PageQuery& page);
  // The same among the next `stretch`, less most that lack `lower_text` in their id, template and
  // metadata's `name=value`.
  Result<Candidates> SearchSandboxes(std::string_view tenant, std::optional<State> state,
                                     const PageQuery& page, std::string_view lower_text,
                                     size_t stretch);
  // Deletes some of them, with their events and rolling snapshots. True if there may be more.
  Result<bool> ForgetEndedBefore(Time time);
  // How many sandboxes were ever made from it, and when the last was.
  Result<TemplateUse> UseOfTemplate(std::string_view tenant, std::string_view id);

  // Takes the place of any other of its tenant's with its name.
  Result<> AddSnapshot(const SnapshotRecord& snapshot);
  Result<> DeleteSnapshot(std::string_view id);
  Result<std::optional<SnapshotRecord>> FindSnapshot(std::string_view tenant,
                                                     std::string_view id_or_name);
  // Leaves out rolling snapshots. An empty filter admits all; a name without a tag, all of its
  // tags.
  Result<std::vector<SnapshotRecord>> ListSnapshots(std::string_view tenant,
                                                    std::string_view sandbox_id,
                                                    std::string_view id_or_name,
                                                    const PageQuery& page);
  // Newest first.
  Result<std::vector<SnapshotRecord>> SnapshotsOf(std::string_view sandbox_id);

  Templates templates() { return Templates(*database_); }

  // Whether any record needs this snapshot or image.
  Result<bool> RefersTo(std::string_view artifact);
  // Those, and their kits.
  Result<std::vector<std::string>> ArtifactsInUse();

  // Adds it, or replaces the one with its id.
  Result<> PutSecret(const SecretRecord& secret);
  Result<> DeleteSecret(std::string_view id);
  Result<std::optional<SecretRecord>> FindSecret(std::string_view tenant,
                                                 std::string_view id_or_name);
  Result<std::optional<SecretRecord>> FindSecretByToken(std::string_view tenant,
                                                        std::string_view token);
  Result<std::vector<SecretRecord>> AllSecrets();
  Result<std::vector<SecretRecord>> ListSecrets(std::string_view tenant, const PageQuery& page);

  // Gives each the next number of its sandbox.
  Result<> AddEvents(std::span<const Event> events);
  // Oldest first.
  Result<std::vector<Event>> EventsOf(std::string_view sandbox_id, int64_t after_sequence,
                                      size_t limit);

 private:
  explicit Records(std::unique_ptr<Connection> connection);

  std::unique_ptr<Connection> connection_;
  std::unique_ptr<Database> database_;
};

}  // namespace berth::records
