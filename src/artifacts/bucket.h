// One install's objects in S3, each of them one checksummed zstd frame. A call fails with
// kUnavailable within about 3 s if S3 does not answer.
#pragma once

#include <set>

#include "artifacts/bucket_settings.h"
#include "egress/dialer.h"
#include "records/records.h"

namespace berth::artifacts {

class S3;

class Bucket {
 public:
  // Takes the credentials from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN, and
  // makes no call yet. Null if the settings name no bucket.
  static Result<std::shared_ptr<Bucket>> Open(const Executor& executor,
                                              const BucketSettings& settings,
                                              records::Records& records, egress::Settings egress,
                                              tls::Trust trust);
  // Fails unless the bucket can be read. It changes nothing.
  static Task<Result<>> Probe(BucketSettings settings, egress::Settings egress, tls::Trust trust);
  Bucket(const Executor& executor, std::shared_ptr<S3> s3, records::Records& records,
         int64_t cache_bytes);

  int64_t cache_bytes() const { return cache_bytes_; }

  // Marks the bucket as these records', or fails with kConflict if it is another's. Whatever
  // changes the bucket does this first.
  Task<Result<>> Claim();
  // Makes a copy of the records a stranger to the bucket.
  Task<Result<>> Disown(records::Records& copy);

  Task<Result<bool>> Has(std::string key);
  // Stores what is left to read of `source`, unless `confirm`, which is asked at its end, fails.
  Task<Result<>> Put(std::string key, int source, std::function<Task<Result<>>()> confirm = {});
  // Fails with kNotFound, or with kConflict if the object is damaged or holds more than `limit`
  // bytes. What `sink` was given is then not to be used.
  Task<Result<>> Get(std::string key, int sink, int64_t limit = INT64_MAX);
  Task<Result<>> Delete(std::string key);
  // Deletes the objects of a folder that are over an hour old, and that neither this sweep nor the
  // one before it found to be needed.
  Task<Result<>> Sweep(std::string folder, std::function<Result<bool>(const std::string&)> needed);

 private:
  Task<Result<>> EnsureClaimed();

  std::shared_ptr<S3> s3_;
  records::Records& records_;
  int64_t cache_bytes_;
  std::string claim_;  // The setting by which the records own the bucket, once that is known.
  std::map<std::string, std::set<std::string>> unneeded_;  // By folder, at its last sweep.
  Turns puts_, gets_;
  TaskSet aborts_;
};

}  // namespace berth::artifacts
