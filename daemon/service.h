// All that the daemon does, apart from any protocol. Adapters translate requests for it and its errors for clients.
#pragma once

#include "daemon/cameras.h"

namespace avocet::daemon {

struct DaemonStatus {
  std::string device;
  Clock::duration uptime{};
  size_t queued_requests = 0;
  std::vector<ModelStatus> models;
  std::vector<CameraStatus> cameras;
};

// One request for a model.
struct Request {
  Deadline deadline = kNoDeadline;
  size_t bytes = 0;
  std::function<void(const ServedModel&, Deadline)> work;
  std::function<void(std::exception_ptr)> done;  // as a Job's
  bool quick = false;                            // run it on the caller's thread, since queueing would cost more
};

// All methods may be called from any thread.
class Service {
 public:
  // Loads the models and starts the configured cameras.
  Service(const Config& config, std::shared_ptr<const Device> device);

  const Repository& models() const { return models_; }
  Cameras& cameras() { return cameras_; }

  // Either throws, as Scheduler::submit or a quick request's `work` does, or calls `done` when the request has run or
  // failed.
  void submit(std::shared_ptr<const ServedModel> model, Request request);

  bool is_ready() const { return !stopping_; }
  DaemonStatus status() const;

  // Ends streams, fails queued requests and waits for those that run. Returns what Cameras::stop() does.
  bool stop();

 private:
  const Clock::time_point started_ = Clock::now();
  const Clock::duration request_time_;
  const std::shared_ptr<const Device> device_;
  std::atomic<bool> stopping_ = false;
  Repository models_;
  Scheduler scheduler_;
  Cameras cameras_;
};

}  // namespace avocet::daemon
