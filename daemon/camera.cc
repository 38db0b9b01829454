#include "daemon/camera.h"

#include <fmt/format.h>

#include <algorithm>

#include "vision/video_source.h"

namespace avocet::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration kShortestRetry = 250ms;
constexpr Clock::duration kLongestRetry = 4s;

// A connection that lasts this long was a good one, so the back-off starts afresh.
constexpr Clock::duration kSteady = 5s;

// Files that declare no rate, or an absurd one, play at 25 frames a second.
Clock::duration frame_period(double frames_per_second) {
  const bool sane = frames_per_second >= 0.01 && frames_per_second <= 100'000;
  return std::chrono::duration_cast<Clock::duration>(1.0s / (sane ? frames_per_second : 25));
}

}  // namespace

Camera::Camera(CameraConfig config, std::shared_ptr<const ServedModel> model, Scheduler& scheduler,
               Clock::duration frame_time_limit, FirstAttempt first_attempt)
    : config_(std::move(config)),
      model_(std::move(model)),
      scheduler_(scheduler),
      frame_time_limit_(frame_time_limit),
      first_attempt_(std::move(first_attempt)),
      status_{.name = config_.name, .source = vision::redact(config_.source), .model = model_->name()} {}

void Camera::capture() {
  Clock::duration retry = kShortestRetry;
  Clock::time_point next_attempt;
  while (sleep_until(next_attempt)) {
    std::optional<Clock::time_point> connected;
    try {
      vision::VideoSource source(config_.source, {.stop = interruption_.get_token()});
      connected = Clock::now();
      if (play(source) && !config_.loop) {
        const Lock lock(mutex_);
        status_.state = CameraState::kEnded;
        advance();
        return;
      }
    } catch (const std::exception& error) {
      report_down(error);
      if (connected && Clock::now() - *connected > kSteady) retry = kShortestRetry;
      next_attempt = Clock::now() + retry;
      retry = std::min(2 * retry, kLongestRetry);
    }
  }
}

// Returns true at the end of a file, and false once the camera is closed.
bool Camera::play(vision::VideoSource& source) {
  const bool is_file = source.kind() == vision::SourceKind::kFile;
  Clock::duration period = frame_period(source.frames_per_second());
  Clock::time_point due;
  Clock::time_point previous = Clock::now();
  bool has_frames = false;
  while (source.advance()) {
    if (!sleep_until(due)) return false;
    const Clock::time_point now = Clock::now();
    if (is_file) {
      // It catches up after a short hold-up, but does not race through what a long one has missed.
      due = (now - due > 1s ? now : due) + period;
    } else {
      // Live sources declare no rate, or one that they do not keep.
      period += (now - std::exchange(previous, now) - period) / 8;
    }
    if (!std::exchange(has_frames, true)) report_running();
    accept_frame(source, now, period);
  }
  require(has_frames, "{} holds no frames", vision::redact(config_.source));
  return sleep_until(due);
}

void Camera::accept_frame(vision::VideoSource& source, Clock::time_point captured, Clock::duration period) {
  Lock lock(mutex_);
  const uint64_t number = status_.frames++;
  // Another frame will come before the model is free, so converting this one would be wasted.
  if (captured + 2 * period < busy_until_) {
    newest_.reset();
    return;
  }
  lock.unlock();
  Frame frame{source.image(), number, captured};
  lock.lock();
  newest_ = std::move(frame);
  advance();
}

bool Camera::sleep_until(Clock::time_point time) {
  Lock lock(mutex_);
  return time <= Clock::now() ? !closed_ : !closing_.wait_until(lock, time, [this] { return closed_; });
}

void Camera::report_running() {
  {
    const Lock lock(mutex_);
    const CameraState before = std::exchange(status_.state, CameraState::kRunning);
    if (before == CameraState::kRunning) return;
    status_.error.clear();
    log(LogLevel::kInfo, "camera {} is running: {}", quote(status_.name), status_.source);
    if (before == CameraState::kDown) {
      ++status_.reconnections;
      publish(snapshot());
    }
  }
  report_first_attempt(nullptr);
}

void Camera::report_down(const std::exception& error) {
  {
    const Lock lock(mutex_);
    const std::string reason = explain(error);
    if (closed_ || (status_.state == CameraState::kDown && status_.error == reason)) return;
    const CameraState before = std::exchange(status_.state, CameraState::kDown);
    status_.error = reason;
    newest_.reset();
    log(LogLevel::kWarning, "camera {} is down: {}", quote(status_.name), reason);
    if (before == CameraState::kConnecting) end_subscriptions(std::make_exception_ptr(unavailable()));
    publish(snapshot());
  }
  report_first_attempt(std::make_exception_ptr(
      Unavailable(fmt::format("camera {} was not added: {}", quote(config_.name), explain(error)))));
}

void Camera::report_first_attempt(const std::exception_ptr& error) {
  Lock lock(mutex_);
  const FirstAttempt report = std::exchange(first_attempt_, nullptr);
  const CameraStatus now = snapshot();
  lock.unlock();
  if (report) report(now, error);
}

// Starts a job if a frame waits for one, or ends the streams once a file's last frame has been answered.
void Camera::advance() {
  if (closed_ || job_in_flight_) return;
  if (!newest_) {
    if (status_.state == CameraState::kEnded) end_subscriptions(nullptr);
    return;
  }
  // The lane is this camera's alone and the job counts no bytes, so only the daemon's stop can have it refused.
  const auto self = shared_from_this();
  try {
    scheduler_.submit({.lane = fmt::format("camera {}", fmt::ptr(this)),
                       .work = [self] { self->infer(); },
                       .done = [self](const std::exception_ptr& error) { self->finish_inference(error); }});
    job_in_flight_ = true;
  } catch (const Unavailable&) {
    newest_.reset();
  }
}

void Camera::infer() {
  Lock lock(mutex_);
  const std::optional<Frame> frame = std::exchange(newest_, std::nullopt);
  if (closed_ || !frame) return;
  const Clock::time_point start = Clock::now();
  // Cautious, since a run that ends sooner than this finds no frame and has to wait for one.
  busy_until_ = start + last_inference_ * 3 / 4;
  lock.unlock();

  vision::ImageResult result = model_->run(frame->image, config_.threshold, start + frame_time_limit_);

  lock.lock();
  last_inference_ = Clock::now() - start;
  ++status_.results;
  if (status_.state == CameraState::kRunning) status_.error.clear();
  publish(FrameResult{frame->number, frame->captured, last_inference_, std::move(result)});
}

void Camera::finish_inference(const std::exception_ptr& error) {
  const Lock lock(mutex_);
  job_in_flight_ = false;
  busy_until_ = {};
  try {
    if (error && !closed_) std::rethrow_exception(error);
  } catch (const std::exception& failure) {
    if (status_.state != CameraState::kDown && std::exchange(status_.error, explain(failure)) != explain(failure)) {
      log(LogLevel::kError, "camera {}: a frame has no result: {}", quote(status_.name), status_.error);
      publish(snapshot());
    }
  }
  advance();
}

void Camera::close(const std::exception_ptr& reason) {
  {
    const Lock lock(mutex_);
    closed_ = true;
    newest_.reset();
    end_subscriptions(reason);
  }
  interruption_.request_stop();
  closing_.notify_all();
  report_first_attempt(std::make_exception_ptr(
      Unavailable(fmt::format("camera {} was closed before its first frame", quote(config_.name)))));
}

void Camera::subscribe(const std::shared_ptr<Subscription>& subscription) {
  const Lock lock(mutex_);
  if (closed_) throw Unavailable(fmt::format("camera {} is closed", quote(status_.name)));
  if (status_.state == CameraState::kDown) throw unavailable();
  if (status_.state == CameraState::kEnded) {
    throw Unavailable(fmt::format("camera {} has played its file to the end", quote(status_.name)),
                      "remove it and add it again");
  }
  std::erase_if(subscriptions_, [](const auto& each) { return each.expired(); });
  subscriptions_.push_back(subscription);
}

CameraStatus Camera::status() const {
  const Lock lock(mutex_);
  return snapshot();
}

CameraStatus Camera::snapshot() const {
  CameraStatus copy = status_;
  copy.watchers = std::ranges::count_if(subscriptions_, [](const auto& each) { return !each.expired(); });
  return copy;
}

Unavailable Camera::unavailable() const {
  return Unavailable(fmt::format("camera {} is down: {}", quote(status_.name), status_.error));
}

void Camera::publish(CameraUpdate update) {
  const auto shared = std::make_shared<const CameraUpdate>(std::move(update));
  for (const auto& each : subscriptions_) {
    if (const auto subscription = each.lock()) subscription->push(shared);
  }
}

void Camera::end_subscriptions(const std::exception_ptr& error) {
  for (const auto& each : std::exchange(subscriptions_, {})) {
    if (const auto subscription = each.lock()) subscription->end(error);
  }
}

}  // namespace avocet::daemon
