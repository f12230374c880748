// The columns of each row type.
#pragma once

#include "records/database.h"
#include "records/records.h"

namespace berth::records {

void Columns(Usage& usage, auto visit) {
  visit("cpu_us", usage.cpu);
  visit("slot_cpu_us", usage.slot_cpu);
  visit("resident_mib_ms", usage.resident_mib_ms);
  visit("nominal_vcpu_ms", usage.nominal_vcpu_ms);
  visit("nominal_mib_ms", usage.nominal_mib_ms);
}

void GuestColumns(slot::Shape& shape, Saved& saved, auto visit) {
  visit("kit", shape.kit);
  visit("image", shape.image);
  visit("vcpus", shape.size.vcpus);
  visit("memory_mib", shape.size.memory_mib);
  visit("disk_mib", shape.size.disk_mib);
  visit("artifact", Nullable{saved.artifact});
  visit("has_memory", saved.has_memory);
  visit("stored_bytes", saved.stored_bytes);
  visit("resident_bytes", saved.resident_bytes);
}

void Columns(SandboxRecord& sandbox, auto visit) {
  visit("id", sandbox.id);
  visit("template_id", sandbox.template_id);
  visit("template_name", sandbox.template_name);
  visit("access_token", sandbox.access_token);
  visit("state", sandbox.state);
  visit("slot", sandbox.slot);
  GuestColumns(sandbox.shape, sandbox.saved, visit);
  visit("started_at_ms", sandbox.started_at);
  visit("end_at_ms", sandbox.end_at);
  visit("retained_from_ms", sandbox.retained_from);
  visit("metadata", sandbox.metadata);
  visit("envs", sandbox.envs);
  visit("network", sandbox.network);
  visit("traffic_token", sandbox.traffic_token);
  visit("runtime", sandbox.runtime);
  visit("timeout_s", sandbox.policy.timeout);
  visit("pause_on_timeout", sandbox.policy.pause_on_timeout);
  visit("pause_memory", sandbox.policy.pause_memory);
  visit("auto_resume", sandbox.policy.auto_resume);
  visit("retention_s", sandbox.policy.retention);
  visit("idle_timeout_s", sandbox.policy.idle_timeout);
  visit("kill_on_idle", sandbox.policy.kill_on_idle);
  visit("snapshot_interval_s", sandbox.policy.snapshot_interval);
  visit("snapshots_to_keep", sandbox.policy.snapshots_to_keep);
  Columns(sandbox.usage, visit);
  visit("idempotency_key", Nullable{sandbox.idempotency_key});
  visit("request_hash", sandbox.request_hash);
  visit("end_reason", Nullable{sandbox.end_reason});
  visit("tenant", sandbox.tenant);
  visit("owner", sandbox.owner);
  visit("epoch", sandbox.epoch);
  visit("restore_on_failure", sandbox.policy.restore_on_failure);
}

// Of a sandbox in a list.
struct Place {
  Time started_at;
  std::string id;
};

void Columns(Place& place, auto visit) {
  visit("started_at_ms", place.started_at);
  visit("id", place.id);
}

void Columns(SnapshotRecord& snapshot, auto visit) {
  visit("id", snapshot.id);
  visit("name", Nullable{snapshot.name});
  visit("sandbox_id", snapshot.sandbox_id);
  visit("rolling", snapshot.rolling);
  visit("created_at_ms", snapshot.created_at);
  visit("envs", snapshot.envs);
  GuestColumns(snapshot.shape, snapshot.saved, visit);
  visit("runtime", snapshot.runtime);
  visit("tenant", snapshot.tenant);
}

void Columns(TemplateRecord& record, auto visit) {
  visit("id", record.id);
  visit("name", record.name);
  visit("tenant", record.tenant);
  visit("is_public", record.is_public);
  visit("created_at_ms", record.created_at);
  visit("updated_at_ms", record.updated_at);
}

void Columns(Stage& stage, auto visit) {
  visit("envs", stage.envs);
  visit("runtime", stage.runtime);
  GuestColumns(stage.shape, stage.saved, visit);
  visit("image_bytes", stage.image_bytes);
}

void Columns(BuildRecord& build, auto visit) {
  visit("id", build.id);
  visit("template_id", build.template_id);
  visit("status", build.status);
  visit("created_at_ms", build.created_at);
  visit("updated_at_ms", build.updated_at);
  visit("wanted_tags", build.wanted_tags);
  visit("failed_step", build.failed_step);
  visit("reason", build.reason);
  Columns(build.stage, visit);
  visit("started_artifact", Nullable{build.started.artifact});
  visit("started_has_memory", build.started.has_memory);
  visit("started_stored_bytes", build.started.stored_bytes);
  visit("started_resident_bytes", build.started.resident_bytes);
  visit("owner", build.owner);
}

void Columns(TagRecord& tag, auto visit) {
  visit("name", tag.name);
  visit("build_id", tag.build_id);
  visit("created_at_ms", tag.created_at);
}

void Columns(CachedStage& entry, auto visit) {
  visit("key", entry.key);
  visit("used_at_ms", entry.used_at);
  visit("tenant", entry.tenant);
  Columns(entry.stage, visit);
}

void Columns(UploadRecord& upload, auto visit) {
  visit("file", upload.file);
  visit("tenant", upload.tenant);
  visit("image", Nullable{upload.image});
  visit("bytes", upload.bytes);
  visit("at_ms", upload.at);
}

void Columns(TenantRecord& tenant, auto visit) {
  visit("name", tenant.name);
  visit("created_at_ms", tenant.created_at);
  visit("max_sandboxes", tenant.quota.sandboxes);
  visit("max_vcpus", tenant.quota.vcpus);
  visit("max_memory_mib", tenant.quota.memory_mib);
  visit("max_storage_mib", tenant.quota.storage_mib);
  visit("max_creates_per_minute", tenant.quota.creates_per_minute);
}

void Columns(KeyRecord& key, auto visit) {
  visit("id", key.id);
  visit("tenant", key.tenant);
  visit("name", key.name);
  visit("scopes", key.scopes);
  visit("created_at_ms", key.created_at);
  visit("expires_at_ms", key.expires_at);
  visit("sha256", key.sha256);
}

void Columns(SecretRecord& secret, auto visit) {
  visit("id", secret.id);
  visit("name", secret.name);
  visit("token", Nullable{secret.token});
  visit("version", secret.version);
  visit("metadata", secret.metadata);
  visit("created_at_ms", secret.created_at);
  visit("updated_at_ms", secret.updated_at);
  visit("sealed", secret.sealed);
  visit("tenant", secret.tenant);
}

void Columns(WebhookRecord& webhook, auto visit) {
  visit("id", webhook.id);
  visit("tenant", webhook.tenant);
  visit("url", webhook.url);
  visit("events", webhook.events);
  visit("created_at_ms", webhook.created_at);
  visit("sealed", webhook.sealed);
}

void Columns(Delivery& delivery, auto visit) {
  visit("id", delivery.id);
  visit("webhook_id", delivery.webhook_id);
  visit("body", delivery.body);
  visit("created_at_ms", delivery.created_at);
  visit("due_at_ms", delivery.due_at);
  visit("attempts", delivery.attempts);
}

void Columns(NodeRecord& node, auto visit) {
  visit("id", node.id);
  visit("address", node.address);
  visit("lease_ms", node.lease_ms);
  visit("seen_at_ms", node.seen_at);
  visit("draining", node.draining);
  visit("room", node.room);
  visit("sandboxes", node.sandboxes);
  visit("kits", node.kits);
  visit("warm", node.warm);
  visit("lost", node.lost);
}

void Columns(NodeState& state, auto visit) {
  Columns(state.node, visit);
  visit("beats", state.beats);
  visit("changes", state.changes);
}

void Columns(Ownership& ownership, auto visit) {
  visit("id", ownership.sandbox_id);
  visit("epoch", ownership.epoch);
}

void Columns(SandboxToken& token, auto visit) {
  visit("id", token.sandbox_id);
  visit("access_token", token.access_token);
}

void Columns(Holding& holding, auto visit) {
  visit("sandboxes", holding.sandboxes);
  visit("vcpus", holding.vcpus);
  visit("memory_mib", holding.memory_mib);
  visit("disk_bytes", holding.disk_bytes);
}

void Columns(Totals& totals, auto visit) {
  visit("sandboxes", totals.sandboxes);
  Columns(totals.usage, visit);
}

void Columns(Backlog& backlog, auto visit) {
  visit("events", backlog.events);
  visit("bytes", backlog.bytes);
}

void Columns(Event& event, auto visit) {
  visit("sandbox_id", event.sandbox_id);
  visit("sequence", event.sequence);
  visit("at_ms", event.at);
  visit("kind", event.kind);
  visit("detail", event.detail);
}

void Columns(TemplateUse& use, auto visit) {
  visit("sandboxes", use.count);
  visit("last_at_ms", use.last);
}

}  // namespace berth::records
