// What each tenant holds of this host, and whether it may have more. Refusals do not wait.
#pragma once

#include <map>
#include <memory>

#include "base/rate.h"
#include "records/records.h"

namespace berth::sandbox {

// Of a tenant's running sandboxes, and those that are about to run.
struct Holding {
  int64_t sandboxes = 0;
  int64_t vcpus = 0;
  int64_t memory_mib = 0;
  int64_t disk_bytes = 0;
};

// One sandbox's part of that, for as long as this lives.
class Claim {
 public:
  Claim(Holding& holding, slot::Size size);
  Claim(const Claim&) = delete;
  ~Claim();

  slot::Size size() const { return size_; }
  void SetDiskBytes(int64_t bytes) {
    holding_.disk_bytes += bytes - std::exchange(disk_bytes_, bytes);
  }

 private:
  Holding& holding_;
  slot::Size size_;
  int64_t disk_bytes_ = 0;
};

class Quotas {
 public:
  explicit Quotas(records::Records& records) : records_(records) {}

  // For a new sandbox, which also counts towards the rate and needs room in storage.
  Result<std::shared_ptr<Claim>> ClaimNew(const records::SandboxRecord& sandbox);
  // For one that starts again. It may have a claim already, which it is about to give up.
  Result<std::shared_ptr<Claim>> ClaimAgain(const records::SandboxRecord& sandbox,
                                            std::shared_ptr<Claim> present = nullptr);
  // For one that an earlier server admitted.
  std::shared_ptr<Claim> Adopt(const records::SandboxRecord& sandbox);
  // Comes before whatever adds to its storage, but for a pause: that would lose work.
  Result<> CheckStorage(const std::string& tenant);

  const Holding& HoldingOf(const std::string& tenant) { return holdings_[tenant]; }
  Result<int64_t> StoredBytes(const std::string& tenant);

 private:
  Result<records::Quota> QuotaOf(const std::string& tenant);

  records::Records& records_;
  std::map<std::string, Holding> holdings_;
  std::map<std::string, std::pair<int64_t, Rate>> rates_;  // Each with the quota that it is for.
};

}  // namespace berth::sandbox
