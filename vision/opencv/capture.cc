#include <cmath>
#include <opencv2/videoio.hpp>

#include "base/error.h"
#include "vision/opencv/opencv.h"

namespace avocet::vision::opencv {
namespace {

// OpenCV's exceptions never leave this file, since they may quote the source.
class OpenCvCapture final : public Capture {
 public:
  OpenCvCapture(SourceKind kind, const VideoOptions& options) : kind_(kind), options_(options) {}

  bool open(const std::string& source) {
    try {
      if (kind_ == SourceKind::kDevice) return capture_.open(source, cv::CAP_V4L2);
      return capture_.open(source, cv::CAP_FFMPEG,
                           {cv::CAP_PROP_OPEN_TIMEOUT_MSEC, static_cast<int>(options_.open_timeout.count()),
                            cv::CAP_PROP_READ_TIMEOUT_MSEC, static_cast<int>(options_.read_timeout.count())});
    } catch (const cv::Exception&) {
      return false;
    }
  }

  double frames_per_second() const override { return declared(cv::CAP_PROP_FPS); }
  int64_t frame_count() const override { return std::llround(declared(cv::CAP_PROP_FRAME_COUNT)); }

  bool advance() override {
    try {
      if (kind_ != SourceKind::kDevice) return capture_.grab();
      // V4L2's grab() has a fixed time-out of ten seconds. This one grabs too, and takes ours.
      std::vector<int> ready;
      return cv::VideoCapture::waitAny({capture_}, ready, std::chrono::nanoseconds(options_.read_timeout).count());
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
  double declared(int property) const {
    constexpr double kLargestBelievable = 1e12;
    const double value = capture_.get(property);
    return value > 0 && value < kLargestBelievable ? value : 0;
  }

  SourceKind kind_;
  VideoOptions options_;
  cv::VideoCapture capture_;
};

}  // namespace

std::unique_ptr<Capture> open_capture(const std::string& source, SourceKind kind, const VideoOptions& options) {
  auto capture = std::make_unique<OpenCvCapture>(kind, options);
  if (!capture->open(source)) return nullptr;
  return capture;
}

}  // namespace avocet::vision::opencv
