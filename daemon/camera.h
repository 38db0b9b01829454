#pragma once

#include "daemon/config.h"
#include "daemon/errors.h"
#include "daemon/served_model.h"
#include "daemon/subscription.h"

namespace avocet::vision {
class VideoSource;
}

namespace avocet::daemon {

// Reads one source on a thread of its own and keeps only the newest frame. It has at most one job in the scheduler,
// which takes whichever frame is newest when its turn comes.
class Camera : public std::enable_shared_from_this<Camera> {
 public:
  // Called once: at the first frame, or with the reason why the first attempt failed.
  using FirstAttempt = std::function<void(const CameraStatus&, std::exception_ptr)>;

  // `scheduler` is not used after close().
  Camera(CameraConfig config, std::shared_ptr<const ServedModel> model, Scheduler& scheduler,
         Clock::duration frame_time_limit, FirstAttempt first_attempt);

  // The body of the camera's thread. It returns after close(), once a read of a V4L2 device has.
  void capture();

  // Never waits for the source. Watchers' streams end with `reason`, or normally if that is null.
  void close(const std::exception_ptr& reason);

  // Throws Unavailable if the camera is down or has ended. Dropping the subscription unsubscribes it.
  void subscribe(const std::shared_ptr<Subscription>& subscription);

  CameraStatus status() const;

 private:
  struct Frame {
    vision::Image image;
    uint64_t number = 0;
    Clock::time_point captured;
  };
  using Lock = std::unique_lock<std::mutex>;

  bool play(vision::VideoSource& source);
  void accept_frame(vision::VideoSource& source, Clock::time_point captured, Clock::duration period);
  void report_running();
  void report_down(const std::exception& error);
  void report_first_attempt(const std::exception_ptr& error);
  bool sleep_until(Clock::time_point time);

  void infer();
  void finish_inference(const std::exception_ptr& error);

  // These need the lock.
  void advance();
  CameraStatus snapshot() const;
  Unavailable unavailable() const;
  void publish(CameraUpdate update);
  void end_subscriptions(const std::exception_ptr& error);

  const CameraConfig config_;
  const std::shared_ptr<const ServedModel> model_;
  Scheduler& scheduler_;
  const Clock::duration frame_time_limit_;

  mutable std::mutex mutex_;
  std::condition_variable closing_;
  std::stop_source interruption_;
  bool closed_ = false;
  FirstAttempt first_attempt_;
  CameraStatus status_;
  std::optional<Frame> newest_;
  bool job_in_flight_ = false;
  Clock::duration last_inference_{};
  Clock::time_point busy_until_;  // when the run that is under way should end
  std::vector<std::weak_ptr<Subscription>> subscriptions_;
};

}  // namespace avocet::daemon
