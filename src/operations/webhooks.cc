#include "operations/webhooks.h"

#include <fmt/ranges.h>

#include "base/base64.h"
#include "base/log.h"
#include "base/random.h"
#include "crypto/digest.h"
#include "egress/request.h"

namespace berth::operations {
namespace {

using records::Delivery;

constexpr size_t kMaxHooks = 10;  // Of a tenant.
constexpr size_t kMaxUrlBytes = 2048;
constexpr int64_t kMaxPendingBytes = 64 << 20;
constexpr size_t kAtOnce = 16;
constexpr auto kReplyTime = 15s;
constexpr auto kPatience = 24h;

// From a kind of the history to the event's type.
const StringMap kTypes = {{"created", "sandbox.created"}, {"paused", "sandbox.paused"},
                          {"resumed", "sandbox.resumed"}, {"snapshot", "sandbox.snapshotted"},
                          {"forked", "sandbox.forked"},   {"rolled back", "sandbox.rolled_back"},
                          {"parked", "sandbox.parked"},   {"ended", "sandbox.ended"}};

Result<std::string> JoinEvents(const std::vector<std::string>& events) {
  std::vector<std::string> known, chosen;
  for (const auto& [kind, type] : kTypes) {
    known.push_back(type);
    if (events.empty() || std::ranges::contains(events, type)) chosen.push_back(type);
  }
  for (const std::string& event : events) {
    if (std::ranges::contains(known, event)) continue;
    return Fail(Code::kInvalidArgument, "unknown event '{}'; the events are {}", event,
                fmt::join(known, ", "));
  }
  return fmt::to_string(fmt::join(chosen, ","));
}

// 1 s, 4 s, 16 s and so on, up to an hour.
std::chrono::seconds Backoff(int64_t attempts) {
  return attempts < 6 ? 1s * (1 << 2 * attempts) : 1h;
}

}  // namespace

Result<> Webhooks::Refresh() {
  std::map<std::string, records::WebhookRecord> stored;
  for (records::WebhookRecord& record : TRY(host_.records.webhooks().All()))
    stored[record.id] = record;
  for (auto& [tenant, hooks] : hooks_) {
    for (const auto& hook : hooks) {
      hook->removed = stored.erase(hook->record.id) == 0;
      hook->pending = host_.records.webhooks().BacklogOf(hook->record.id).value_or(hook->pending);
      hook->changed.NotifyAll();
    }
    hooks.remove_if([](const auto& hook) { return hook->removed; });
  }
  for (auto& [id, record] : stored) TRY(Load(std::move(record)));
  return {};
}

Result<std::shared_ptr<Webhooks::Hook>> Webhooks::Load(records::WebhookRecord record) {
  std::string key = TRY(host_.vault.KeyOf(record));
  const records::Backlog pending = TRY(host_.records.webhooks().BacklogOf(record.id));
  auto hook =
      std::make_shared<Hook>(std::move(record), std::move(key), Signal(host_.executor), pending);
  Hooks& hooks = hooks_[hook->record.tenant];
  hooks.push_back(hook);
  hooks.sort(
      [](const auto& a, const auto& b) { return a->record.created_at < b->record.created_at; });
  senders_.Spawn(Send(hook));
  return hook;
}

Task<Result<std::shared_ptr<Webhooks::Hook>>> Webhooks::Add(std::string tenant, std::string url,
                                                            std::vector<std::string> events) {
  if (url.size() > kMaxUrlBytes || !egress::ParseUrl(url)) {
    co_return Fail(Code::kInvalidArgument,
                   "'url' must be an http:// or https:// URL of up to {} bytes, without a user",
                   kMaxUrlBytes);
  }
  if (Of(tenant).size() >= kMaxHooks)
    co_return Fail(Code::kConflict, "a tenant may have {} webhooks; delete one", kMaxHooks);
  records::WebhookRecord record{"wh_" + RandomId(20), std::move(tenant), std::move(url),
                                CO_TRY(JoinEvents(events)), Now()};
  host_.vault.GiveKey(record);
  CO_TRY(host_.records.webhooks().Put(record));
  const auto hook = CO_TRY(Load(std::move(record)));
  CO_TRY(co_await host_.records.Sync());
  co_return hook;
}

Task<Result<>> Webhooks::Remove(std::string tenant, std::string id) {
  Hooks& hooks = hooks_[tenant];
  const auto found = std::ranges::find(hooks, id, [](const auto& hook) { return hook->record.id; });
  if (found == hooks.end()) co_return Fail(Code::kNotFound, "webhook '{}' does not exist", id);
  CO_TRY(host_.records.webhooks().Delete(id));
  (*found)->removed = true;
  (*found)->changed.NotifyAll();
  hooks.erase(found);
  co_return co_await host_.records.Sync();
}

void Webhooks::Announce(const records::SandboxRecord& sandbox, std::string_view kind,
                        const json::object& detail) {
  const auto type = kTypes.find(kind);
  if (type == kTypes.end()) return;
  for (const auto& hook : Of(sandbox.tenant)) {
    if (!std::ranges::contains(Split(hook->record.events, ','), type->second)) continue;
    json::object data = {{"sandboxID", sandbox.id},
                         {"templateID", sandbox.template_id},
                         {"tenant", sandbox.tenant},
                         {"metadata", ToJson(sandbox.metadata)}};
    data.insert(detail.begin(), detail.end());
    const json::object event = {
        {"type", type->second}, {"timestamp", FormatTime(Now())}, {"data", data}};
    if (const Result<> queued = Queue(*hook, Serialize(event)); !queued) {
      hook->last_error = "an event was dropped: " + queued.error().message;
      tally_("dropped");
    }
  }
}

Result<> Webhooks::Queue(Hook& hook, std::string body) {
  const int64_t bytes = std::ssize(body);
  if (hook.pending.bytes + bytes > kMaxPendingBytes)
    return Fail(Code::kResourceExhausted, "{} MiB of them are waiting", kMaxPendingBytes >> 20);
  TRY(host_.records.webhooks().PutDelivery(
      {"msg_" + RandomId(24), hook.record.id, std::move(body), Now(), Now()}));
  ++hook.pending.events;
  hook.pending.bytes += bytes;
  hook.changed.NotifyAll();
  return {};
}

Task<> Webhooks::Send(std::shared_ptr<Hook> hook) {
  while (!hook->removed) {
    auto next = host_.records.webhooks().NextDeliveries(hook->record.id, kAtOnce);
    if (next && (next->empty() || next->front().due_at > Now())) {
      co_await hook->changed.WaitFor(next->empty() ? 1h : next->front().due_at - Now());
      continue;
    }
    TaskSet batch(host_.executor);
    for (const Delivery& delivery : next.value_or(std::vector<Delivery>())) {
      if (delivery.due_at > Now()) continue;
      // It keeps the other nodes off until this attempt is over.
      if (host_.node.empty() ||
          host_.records.webhooks().Postpone(delivery, Now() + 2 * kReplyTime).value_or(false))
        batch.Spawn(Deliver(hook, delivery));
    }
    co_await batch.Join();
    if (!next || !hook->last_error.empty()) co_await Sleep(1s);  // Spares one that is down.
  }
}

Task<> Webhooks::Deliver(std::shared_ptr<Hook> hook, Delivery delivery) {
  const Result<> posted = co_await WithTimeout(kReplyTime, "the request", Post(*hook, delivery));
  if (hook->removed) co_return;
  const bool last = posted || Now() > delivery.created_at + kPatience;
  tally_(posted ? "delivered" : last ? "dropped" : "failed");
  if (!posted && hook->last_error.empty())
    LogInfo("webhook {} is failing: {}", hook->record.id, posted.error().message);
  hook->last_error = posted ? "" : posted.error().message;
  delivery.due_at = Now() + Backoff(delivery.attempts++);
  records::Webhooks records = host_.records.webhooks();
  const Result<> noted = last ? records.DeleteDelivery(delivery.id) : records.PutDelivery(delivery);
  LogFailure(noted);
  if (!noted) hook->last_error = "the server cannot write its records";
  if (!noted || !last) co_return;
  --hook->pending.events;
  hook->pending.bytes -= std::ssize(delivery.body);
}

Task<Result<>> Webhooks::Post(const Hook& hook, const Delivery& delivery) {
  const std::string time = std::to_string(Now().time_since_epoch() / 1s);
  const std::string signed_text = fmt::format("{}.{}.{}", delivery.id, time, delivery.body);
  const http::Headers headers = {
      {"Content-Type", "application/json"},
      {"webhook-id", delivery.id},
      {"webhook-timestamp", time},
      {"webhook-signature", "v1," + Base64Encode(HmacSha256(hook.key, signed_text))}};
  // Only admins add webhooks, and those of the first tenant are the operator.
  const auto reach = hook.record.tenant == records::kFirstTenant ? egress::Reach::kClosedRangesToo
                                                                 : egress::Reach::kOpenRanges;
  const int status =
      CO_TRY(co_await egress::Request(host_.egress.dialer, reach,
                                      {"POST", hook.record.url, headers}, delivery.body))
          .head.status;
  if (status / 100 != 2) co_return Fail(Code::kBadGateway, "it answered {}", status);
  co_return Ok();
}

}  // namespace berth::operations
