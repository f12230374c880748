// What the operator may set, with the defaults.
#pragma once

#include <string>

#include "artifacts/bucket_settings.h"
#include "base/fd.h"
#include "builder/context.h"
#include "fleet/fleet.h"

namespace berth::server {

struct ClusterSettings {
  std::string database;  // Empty for a single machine.
  fs::path database_ca;
  std::string node;
  std::string peer_listen;
  int lease_seconds = 30;
  bool drain_on_stop = false;
};

struct Settings {
  fs::path data_folder = "/var/lib/berth";
  std::string listen = "127.0.0.1:7860";
  size_t max_connections = DefaultMaxConnections();
  std::string engine = "auto";
  std::string log_format = "text";  // Or "json".
  engine::HelperOptions helper;
  int start_seconds = 30;
  slot::Size base_size{.vcpus = 2, .memory_mib = 512, .disk_mib = 10 * 1024};
  slot::Size max_size{.vcpus = 8, .memory_mib = 8 * 1024};
  launch::Limits limits = DefaultLimits();
  std::vector<std::string> preload = {std::string(slot::kBuiltInTemplates.back())};
  builder::Settings builds;
  std::vector<std::string> registry_mirrors;
  std::string domain;
  fs::path tls_certificate;
  fs::path tls_key;
  fs::path master_key_file;
  fs::path api_key_file;
  artifacts::BucketSettings bucket;
  ClusterSettings cluster;
  std::vector<std::string> egress_open;
  std::vector<std::string> egress_resolvers;
  std::vector<fs::path> egress_cas;
  std::string egress_proxy;
  std::vector<std::string> egress_no_proxy;
  int linger_seconds = 60;
  int idle_seconds = 0;
  int history_hours = 7 * 24;

  static launch::Limits DefaultLimits();
  static size_t DefaultMaxConnections();
};

}  // namespace berth::server
