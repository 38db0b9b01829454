#include <opencv2/videoio.hpp>

#include "base/error.h"
#include "vision/opencv/opencv.h"

namespace avocet::vision::opencv {
namespace {

class V4l2Capture final : public Capture {
 public:
  V4l2Capture(const std::string& device, const VideoOptions& options) : read_timeout_(options.read_timeout) {
    try {
      capture_.open(device, cv::CAP_V4L2);
    } catch (const cv::Exception&) {
      capture_.release();
    }
    if (!capture_.isOpened()) {
      throw InvalidInput("it cannot capture video", "check that it is a camera and that no other program is using it");
    }
  }

  double frames_per_second() const override { return std::max(0.0, capture_.get(cv::CAP_PROP_FPS)); }
  int64_t frame_count() const override { return 0; }

  bool advance() override {
    try {
      // grab() has a fixed time-out of ten seconds. This one grabs too, and takes ours.
      std::vector<int> ready;
      return cv::VideoCapture::waitAny({capture_}, ready, read_timeout_.count());
    } catch (const cv::Exception&) {
      return false;
    }
  }

  Pixels pixels() override {
    cv::Mat frame;
    try {
      capture_.retrieve(frame);
    } catch (const cv::Exception&) {
      frame.release();
    }
    require(!frame.empty(), "a frame cannot be decoded");
    return as_pixels(std::move(frame));
  }

 private:
  std::chrono::nanoseconds read_timeout_;
  cv::VideoCapture capture_;
};

}  // namespace

std::unique_ptr<Capture> open_v4l2(const std::string& device, const VideoOptions& options) {
  return std::make_unique<V4l2Capture>(device, options);
}

}  // namespace avocet::vision::opencv
