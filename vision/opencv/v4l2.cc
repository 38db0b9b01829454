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
    const auto format = static_cast<int>(static_cast<int64_t>(capture_.get(cv::CAP_PROP_FOURCC)));
    is_yuyv_ = format == cv::VideoWriter::fourcc('Y', 'U', 'Y', 'V');
    is_raw_ = (is_yuyv_ || format == cv::VideoWriter::fourcc('N', 'V', '1', '2')) &&
              capture_.set(cv::CAP_PROP_CONVERT_RGB, 0);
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
    return is_raw_ ? as_yuv(std::move(frame)) : as_pixels(std::move(frame));
  }

 private:
  // OpenCV gives the device's bytes, in a shape that depends on its version.
  Pixels as_yuv(cv::Mat frame) const {
    const Size size{static_cast<int>(capture_.get(cv::CAP_PROP_FRAME_WIDTH)),
                    static_cast<int>(capture_.get(cv::CAP_PROP_FRAME_HEIGHT))};
    const ptrdiff_t row = round_up<ptrdiff_t>(size.width, 2) * (is_yuyv_ ? 2 : 1);
    const ptrdiff_t rows = size.height + (is_yuyv_ ? 0 : ceil_div(size.height, 2));
    require(frame.isContinuous() && frame.dataend - frame.data >= row * rows, "a frame is incomplete");
    const uint8_t* y = frame.data;
    const uint8_t* u = is_yuyv_ ? y + 1 : y + row * size.height;
    const int step = is_yuyv_ ? 2 : 1;
    const Size span{2, is_yuyv_ ? 1 : 2};
    return {size,
            {},
            Yuv{std::make_shared<cv::Mat>(std::move(frame)),
                {{{y, row, step}, {u, row, 2 * step, span, true}, {u + step, row, 2 * step, span, true}}}}};
  }

  std::chrono::nanoseconds read_timeout_;
  cv::VideoCapture capture_;
  bool is_yuyv_ = false;
  bool is_raw_ = false;  // YUYV or NV12, left as it is
};

}  // namespace

std::unique_ptr<Capture> open_v4l2(const std::string& device, const VideoOptions& options) {
  return std::make_unique<V4l2Capture>(device, options);
}

}  // namespace avocet::vision::opencv
