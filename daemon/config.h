// What the daemon is told at its start. docs/daemon.md lists the keys.
#pragma once

#include <filesystem>
#include <optional>

#include "daemon/address.h"
#include "daemon/log.h"
#include "daemon/scheduler.h"

namespace avocet::daemon {

struct CameraConfig {
  std::string name;
  std::string source;  // may hold a password
  std::string model;
  std::optional<float> threshold;  // absent for the model's own
  bool loop = true;                // whether a file starts again at its end
};

struct Limits {
  SchedulerLimits scheduler;
  size_t message_bytes = size_t{256} * (1 << 20);
  std::chrono::seconds request_time{300};  // waiting and running, if the client sets no earlier deadline
  size_t cameras = 64;
};

struct Config {
  std::filesystem::path models;
  std::filesystem::path media;  // if empty, clients cannot add files as cameras
  std::string device = "auto";
  int threads = 0;
  Address grpc{.port = 8001};
  bool insecure_open_network = false;
  LogLevel log_level = LogLevel::kInfo;
  Limits limits;
  std::vector<CameraConfig> cameras;
};

// Relative paths are taken from the file's folder. An unknown key or a wrong value is refused with its line.
Config read_config(const std::filesystem::path& path);

// Throws if a setting is missing, or is unsafe and was not asked for by name.
void check_config(const Config& config);

}  // namespace avocet::daemon
