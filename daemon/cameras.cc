#include "daemon/cameras.h"

#include <algorithm>

#include "vision/video_source.h"

namespace avocet::daemon {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

bool is_within(const fs::path& path, const fs::path& folder) {
  const fs::path relative = path.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// Links are followed first, so none leads out. A path outside gets one answer whether or not it exists.
std::string permitted_file(const std::string& source, const fs::path& media) {
  if (media.empty()) {
    throw Forbidden("this daemon lets no client add a file as a camera",
                    "start avocetd with --media DIR, and put the video in that folder");
  }
  std::error_code error;
  const fs::path folder = fs::canonical(media, error);
  const fs::path file = fs::weakly_canonical(folder / source, error);
  if (error || folder.empty() || !is_within(file, folder)) {
    throw Forbidden(fmt::format("{} is outside the daemon's media folder", quote(source)),
                    "name a video in the folder that avocetd was given with --media");
  }
  // What follows a missing part is only tidied, not resolved, so the result may still hold a link.
  if (fs::canonical(file, error) != file || !fs::is_regular_file(file, error)) {
    throw NotFound(fmt::format("the daemon's media folder has no file {}", quote(source)));
  }
  return file;
}

std::string permitted_device(const std::string& source) {
  if (!source.starts_with('/')) return source;
  std::error_code error;
  const fs::path device = fs::weakly_canonical(source, error);
  const bool is_node = device.parent_path() == "/dev" && device.filename().string().starts_with("video");
  // A link under /dev/v4l resolves to a node unless its camera is unplugged, which the attempt then reports.
  if (error || !(is_node || is_within(device, "/dev/v4l"))) {
    throw Forbidden(fmt::format("{} is not a V4L2 device", quote(source)), "name one such as /dev/video0");
  }
  return source;
}

}  // namespace

std::string permitted_source(const std::string& source, const fs::path& media) {
  constexpr size_t kLongest = 4096;
  if (source.empty() || source.size() > kLongest ||
      std::ranges::any_of(source, [](unsigned char c) { return c < ' '; })) {
    throw InvalidInput(fmt::format("a source must be 1 to {} bytes, without control characters", kLongest));
  }
  switch (vision::source_kind(source)) {
    case vision::SourceKind::kFile:
      return permitted_file(source, media);
    case vision::SourceKind::kDevice:
      return permitted_device(source);
    case vision::SourceKind::kStream:
      break;
  }
  if (source.starts_with("rtsp://")) return source;
  throw Forbidden("the only URLs that a client may add start with rtsp://",
                  "name other streams in the daemon's configuration file");
}

Cameras::Cameras(const Config& config, const Repository& models, Scheduler& scheduler)
    : media_(config.media), limits_(config.limits), models_(models), scheduler_(scheduler) {
  require(media_.empty() || fs::is_directory(media_), "there is no media folder {}", media_.string());
}

Cameras::~Cameras() { stop(); }

void Cameras::add_configured(CameraConfig config) { add(std::move(config), nullptr); }

void Cameras::add_requested(CameraConfig config, Camera::FirstAttempt done) {
  config.source = permitted_source(config.source, media_);
  add(std::move(config), [this, done = std::move(done)](const CameraStatus& status, const std::exception_ptr& error) {
    if (status.state == CameraState::kDown) discard_failed(status.name);
    done(status, error);
  });
}

void Cameras::add(CameraConfig config, Camera::FirstAttempt done) {
  const std::string name = config.name;
  check_name(name);
  std::shared_ptr<const ServedModel> model = models_.find(config.model);
  model->check_image_request(config.threshold);

  const std::lock_guard lock(mutex_);
  if (stopping_) throw Unavailable("the daemon is stopping");
  if (cameras_.contains(name)) {
    throw AlreadyExists(fmt::format("there already is a camera {}", quote(name)), "remove it, or choose another name");
  }
  threads_.remove_if([](const auto& thread) { return thread.wait_for(0s) == std::future_status::ready; });
  if (cameras_.size() >= limits_.cameras || threads_.size() >= 2 * limits_.cameras) {
    throw Overloaded(fmt::format("the limit of {} cameras is reached", limits_.cameras),
                     "remove one, or raise cameras under [limits] in the configuration file");
  }
  auto camera =
      std::make_shared<Camera>(std::move(config), std::move(model), scheduler_, limits_.request_time, std::move(done));
  threads_.push_back(std::async(std::launch::async, [camera] { camera->capture(); }));
  cameras_.emplace(name, std::move(camera));
}

Cameras::ByName::const_iterator Cameras::locate(std::string_view name) const {
  const auto found = cameras_.find(name);
  if (found == cameras_.end()) {
    throw NotFound(fmt::format("there is no camera {}", quote(vision::redact(name))),
                   "'avocet camera list' shows those that there are");
  }
  return found;
}

// A client may have removed the camera meanwhile, and even added another of its name, which is then not down yet.
void Cameras::discard_failed(const std::string& name) {
  std::unique_lock lock(mutex_);
  const auto found = cameras_.find(name);
  if (found == cameras_.end() || found->second->status().state != CameraState::kDown) return;
  const auto removed = cameras_.extract(found);
  lock.unlock();
  removed.mapped()->close(nullptr);
}

void Cameras::remove(std::string_view name) {
  std::unique_lock lock(mutex_);
  const auto removed = cameras_.extract(locate(name));
  lock.unlock();
  removed.mapped()->close(nullptr);
  log(LogLevel::kInfo, "camera {} is removed", quote(name));
}

std::shared_ptr<Camera> Cameras::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  return locate(name)->second;
}

std::vector<CameraStatus> Cameras::list() const {
  const std::lock_guard lock(mutex_);
  std::vector<CameraStatus> statuses;
  statuses.reserve(cameras_.size());
  for (const auto& [name, camera] : cameras_) statuses.push_back(camera->status());
  return statuses;
}

bool Cameras::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const ByName closing = std::exchange(cameras_, {});
  lock.unlock();
  for (const auto& [name, camera] : closing)
    camera->close(std::make_exception_ptr(Unavailable("the daemon is stopping")));
  const Clock::time_point limit = Clock::now() + 500ms;
  return std::ranges::all_of(threads_,
                             [&](const auto& thread) { return thread.wait_until(limit) == std::future_status::ready; });
}

}  // namespace avocet::daemon
