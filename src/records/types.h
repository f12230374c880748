// What the records hold.
#pragma once

#include <string>

#include "base/json.h"
#include "base/time.h"
#include "slot/shape.h"

namespace berth::records {

// The end time of a sandbox that has none: the last that every SDK can parse.
inline constexpr Time kNever = std::chrono::sys_days(std::chrono::year(9999) / 12 / 30);

// The operator's. It has the key of the file `env`, and all that is older than tenants.
inline constexpr std::string_view kFirstTenant = "berth";
inline constexpr std::string_view kFirstKey = "env";

// Zero means no limit.
struct Quota {
  int64_t sandboxes = 0;  // These three count those that run.
  int64_t vcpus = 0;
  int64_t memory_mib = 0;
  int64_t storage_mib = 0;
  int64_t creates_per_minute = 0;
};

// Of a tenant's running sandboxes, and those that are about to run.
struct Holding {
  bool operator==(const Holding&) const = default;

  int64_t sandboxes = 0;
  int64_t vcpus = 0;
  int64_t memory_mib = 0;
  int64_t disk_bytes = 0;
};

struct TenantRecord {
  std::string name;
  Time created_at;
  Quota quota;
};

struct KeyRecord {
  std::string id;
  std::string tenant;
  std::string name;
  uint32_t scopes = 0;
  Time created_at;
  Time expires_at = kNever;
  std::string sha256;
};

// In the three between the first and the last, a sandbox is a snapshot on disk.
enum class State {
  kRunning,
  kParked,  // The host needed its memory. It passes for running, and any request wakes it.
  kIdle,    // Its idle timeout paused it. Any request wakes it, and its end time still holds.
  kPaused,
  kEnded,
};

std::string_view NameOf(State state);
std::optional<State> StateNamed(std::string_view name);

// A guest on disk.
struct Saved {
  bool operator==(const Saved&) const = default;

  std::string artifact;  // Empty for none.
  bool has_memory = false;
  int64_t stored_bytes = 0;
  int64_t resident_bytes = 0;  // What it held as it was saved.
};

// How a template's sandboxes run. Their snapshots and forks inherit it.
struct Runtime {
  bool operator==(const Runtime&) const = default;

  bool has_services() const { return interpreter || !start_command.empty(); }

  std::string user = "user";
  std::string workdir;       // Empty for the user's home.
  bool interpreter = false;  // Whether the built-in one is started first.
  // These two run after each boot, as the user and in the folder that were the defaults when they
  // were given.
  std::string start_command;
  std::string ready_command;
  std::string start_user;
  std::string start_workdir;
  uint32_t max_vcpus = 0;  // Zero for the server's limit, as in the next.
  uint32_t max_memory_mib = 0;
};

using berth::ToJson;
json::object ToJson(const Runtime& runtime);
Result<Runtime> ParseRuntime(std::string_view text);

// What happens to a sandbox by itself. A zero duration means never.
struct Policy {
  bool operator==(const Policy&) const = default;

  std::chrono::seconds timeout{};  // As it was created, and so after it resumes on traffic.
  bool pause_on_timeout = false;
  bool pause_memory = true;
  bool auto_resume = false;
  std::chrono::seconds retention{};  // How long it is kept paused.
  std::chrono::seconds idle_timeout{};
  bool kill_on_idle = false;
  std::chrono::seconds snapshot_interval{};
  int64_t snapshots_to_keep = 0;    // It stays when they are turned off.
  bool restore_on_failure = false;  // From its newest snapshot, if its host fails.
};

struct Usage {
  bool operator==(const Usage&) const = default;

  std::chrono::microseconds cpu{};
  std::chrono::microseconds slot_cpu{};  // Its slot's counter, as far as `cpu` includes it.
  int64_t resident_mib_ms = 0;
  // Its size times its running time, which is what billing by the wall clock would count.
  int64_t nominal_vcpu_ms = 0;
  int64_t nominal_mib_ms = 0;
};

struct SandboxRecord {
  bool operator==(const SandboxRecord&) const = default;

  // When it is deleted for having been paused too long.
  std::optional<Time> expires_at() const {
    if (state != State::kPaused || policy.retention == 0s) return std::nullopt;
    return retained_from + policy.retention;
  }

  std::string id;
  std::string template_id;
  std::string template_name;  // Empty if it is known by its id.
  std::string access_token;
  State state = State::kRunning;
  uint32_t slot = 0;  // While it runs.
  slot::Shape shape;
  Saved saved;
  Time started_at;
  Time end_at;
  Time retained_from;
  StringMap metadata;
  StringMap envs;             // Erased when it ends, as is the next.
  std::string network;        // Sealed.
  std::string traffic_token;  // Empty if its ports are public.
  Runtime runtime;
  Policy policy;
  Usage usage;
  std::string idempotency_key;  // Empty if the create had none.
  std::string request_hash;     // Of the create that had that key.
  std::string end_reason;
  std::string tenant;
  std::string owner;  // Its node, in a cluster.
  int64_t epoch = 0;  // Rises with each change of owner. A write needs the present one.
};

struct SnapshotRecord {
  bool operator==(const SnapshotRecord&) const = default;
  std::string tagged_id() const { return id + ":default"; }

  std::string id;
  std::string name;  // "name:tag", or empty.
  std::string sandbox_id;
  bool rolling = false;
  Time created_at;
  StringMap envs;
  slot::Shape shape;
  Saved saved;
  Runtime runtime;
  std::string tenant;
};

struct TemplateRecord {
  bool built_in() const { return tenant.empty(); }

  std::string id;
  std::string name;
  std::string tenant;
  bool is_public = false;
  Time created_at;
  Time updated_at;
};

// A file system with its settings: what a build has come to after some step.
struct Stage {
  StringMap envs;
  Runtime runtime;
  slot::Shape shape;
  Saved saved;              // What has been written over the image, if anything has.
  int64_t image_bytes = 0;  // Zero unless a build made the image.
};

// The values are stored.
enum class BuildStatus { kWaiting, kBuilding, kReady, kError };

struct BuildRecord {
  bool finished() const { return status >= BuildStatus::kReady; }

  std::string id;
  std::string template_id;
  BuildStatus status = BuildStatus::kWaiting;
  Time created_at;
  Time updated_at;
  std::string wanted_tags;  // Separated by commas. It gets them when it is ready.
  std::string failed_step;
  std::string reason;
  Stage stage;        // Until it is ready, only the sizes count.
  Saved started;      // The stage's memory, once its start command was ready.
  std::string owner;  // The node that runs it, in a cluster.
};

struct TagRecord {
  std::string name;
  std::string build_id;
  Time created_at;
};

// An entry of the step cache.
struct CachedStage {
  std::string key;
  Time used_at;
  std::string tenant;
  Stage stage;
};

// An archive that a client has sent.
struct UploadRecord {
  std::string file;
  std::string tenant;
  std::string image;  // The name that it was loaded under. Empty for the files of a COPY.
  int64_t bytes = 0;
  Time at;  // When an image was loaded, or files were last used.
};

struct SecretRecord {
  std::string id;
  std::string name;
  std::string token;  // The random part of its placeholder, if it has one.
  int64_t version = 0;
  StringMap metadata;
  Time created_at;
  Time updated_at;
  std::string sealed;
  std::string tenant;
};

// A sandbox has a second series of events, its egress log, under this id.
inline std::string EgressLogOf(std::string_view sandbox_id) {
  return std::string(sandbox_id) + "/egress";
}

// A tenant's audit log is a series of events under this id.
inline std::string AuditLogOf(std::string_view tenant) { return "audit/" + std::string(tenant); }

// Up to `limit` rows, newest first, from those before a time and id.
struct PageQuery {
  size_t limit = 100;
  std::pair<Time, std::string> before = {kNever, ""};
};

// A build's log is a series of events under the build's id.
struct Event {
  std::string sandbox_id;
  int64_t sequence = 0;  // From 1, for each sandbox.
  Time at;
  std::string kind;
  json::object detail;
};

}  // namespace berth::records
