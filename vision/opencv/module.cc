#include <opencv2/imgcodecs.hpp>

#include "base/error.h"
#include "vision/opencv/opencv.h"

namespace avocet::vision::opencv {
namespace {

class OpenCv final : public Media {
 public:
  Pixels decode(const Bytes& file) const override {
    cv::Mat decoded;
    try {
      decoded = cv::imdecode(cv::Mat(1, static_cast<int>(file.size()), CV_8UC1, file.data()), cv::IMREAD_COLOR);
    } catch (const cv::Exception& error) {
      if (error.err.find("CV_IO_MAX_IMAGE") != std::string::npos) {
        throw InvalidInput(
            fmt::format("the image has more than {} pixels, or more than {} on a side", kMaxImagePixels, kMaxImageSide),
            "scale it down");
      }
    }
    if (decoded.empty()) throw InvalidInput("the image is truncated or damaged", "copy or save it again");
    return as_pixels(std::move(decoded));
  }

  Bytes encode(const Image& image, const std::string& extension) const override {
    if (extension.empty() || !cv::haveImageWriter(extension)) {
      throw InvalidInput(fmt::format("no image format has the extension {}", quote(extension)), "use .jpg or .png");
    }
    std::vector<uint8_t> file;
    try {
      require(cv::imencode(extension, as_matrix(image), file), "cannot encode the image as {}", extension);
    } catch (const cv::Exception& error) {
      fail("cannot encode the image as {}: {}", extension, error.err);
    }
    return Bytes::copy_of(file.data(), file.size());
  }

  void draw(const Image& canvas, const ImageResult& result) const override { opencv::draw(as_matrix(canvas), result); }

  std::unique_ptr<Capture> open(const std::string& source, SourceKind kind,
                                const VideoOptions& options) const override {
    return kind == SourceKind::kDevice ? open_v4l2(source, options) : open_video(source, kind, options);
  }
};

}  // namespace

cv::Mat as_matrix(const Image& image) { return {image.size().height, image.size().width, CV_8UC3, image.row(0)}; }

Pixels as_pixels(cv::Mat matrix) {
  require(matrix.type() == CV_8UC3, "OpenCV gave an image that is not three channels of 8 bits");
  const auto owner = std::make_shared<cv::Mat>(matrix.isContinuous() ? std::move(matrix) : matrix.clone());
  return {{owner->cols, owner->rows},
          {owner, reinterpret_cast<std::byte*>(owner->data), owner->total() * Image::kChannels}};
}

}  // namespace avocet::vision::opencv

extern "C" [[gnu::visibility("default")]] const avocet::vision::Media* avocet_media() {
  static const avocet::vision::opencv::OpenCv module;
  return &module;
}
