#pragma once

#include <future>
#include <list>

#include "daemon/camera.h"
#include "daemon/repository.h"

namespace avocet::daemon {

// The source as the daemon will open it, if a client may ask for it: a V4L2 device, an RTSP URL, or a file in `media`,
// from which a relative path is taken. Otherwise throws Forbidden, or NotFound for a file that `media` lacks.
std::string permitted_source(const std::string& source, const std::filesystem::path& media);

// The daemon's cameras by name, and their threads.
class Cameras {
 public:
  Cameras(const Config& config, const Repository& models, Scheduler& scheduler);
  Cameras(const Cameras&) = delete;
  Cameras& operator=(const Cameras&) = delete;
  ~Cameras();

  // For the administrator's own cameras: any source is allowed, and one that is down is tried until it answers.
  void add_configured(CameraConfig config);

  // Either throws or calls `done` later. The camera stays only if its first attempt gives a frame.
  void add_requested(CameraConfig config, Camera::FirstAttempt done);

  void remove(std::string_view name);
  std::shared_ptr<Camera> find(std::string_view name) const;
  std::vector<CameraStatus> list() const;

  // Closes every camera. Returns false if some thread is still inside a read of a device that has frozen; the
  // destructor would wait for that read to time out.
  bool stop();

 private:
  using ByName = std::map<std::string, std::shared_ptr<Camera>, std::less<>>;

  void add(CameraConfig config, Camera::FirstAttempt done);
  ByName::const_iterator locate(std::string_view name) const;
  void discard_failed(const std::string& name);

  const std::filesystem::path media_;
  const Limits limits_;
  const Repository& models_;
  Scheduler& scheduler_;

  mutable std::mutex mutex_;
  bool stopping_ = false;
  ByName cameras_;
  std::list<std::future<void>> threads_;  // with those of removed cameras, until their reads return
};

}  // namespace avocet::daemon
