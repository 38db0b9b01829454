#include <fmt/core.h>

#include <array>
#include <opencv2/imgproc.hpp>

#include "vision/opencv/opencv.h"

namespace avocet::vision::opencv {
namespace {

// Blue, green, red. All are light enough for black text.
constexpr std::array<std::array<int, 3>, 8> kPalette{{{80, 220, 100},
                                                      {255, 190, 80},
                                                      {60, 170, 255},
                                                      {220, 140, 255},
                                                      {70, 230, 240},
                                                      {220, 225, 90},
                                                      {130, 130, 255},
                                                      {255, 170, 180}}};

cv::Scalar color_of(int64_t index) {
  const auto& color = kPalette[static_cast<size_t>(index) % kPalette.size()];
  return cv::Scalar(color[0], color[1], color[2]);
}

// Strokes and text grow with the image, so that they look the same at any resolution.
class Painter {
 public:
  Painter(cv::Mat canvas, Size source)
      : canvas_(std::move(canvas)),
        scale_x_(static_cast<double>(canvas_.cols) / source.width),
        scale_y_(static_cast<double>(canvas_.rows) / source.height),
        unit_(std::max(0.8, std::max(canvas_.cols, canvas_.rows) / 800.0)) {}

  void outline(const Detection& detection) {
    const cv::Scalar color = color_of(detection.index);
    const Box& box = detection.box;
    cv::rectangle(canvas_, place(box.x1, box.y1), place(box.x2, box.y2), color, cvRound(2 * unit_));
    for (const Point& point : detection.keypoints) {
      cv::circle(canvas_, place(point.x, point.y), cvRound(2 * unit_), color, cv::FILLED, cv::LINE_AA);
    }
  }

  // On a plate whose lower left corner is at `corner`, or as near as the canvas allows. Returns the plate's height.
  int caption(const std::string& label, float score, int64_t index, cv::Point corner, bool small) {
    const std::string text = fmt::format("{:.40} {:.2f}", label, score);
    const double unit = small ? 0.65 * unit_ : unit_;
    const double font_scale = 0.5 * unit;
    const int thickness = cvRound(unit);
    const int margin = cvRound(3 * unit);
    int descent = 0;
    const cv::Size extent = cv::getTextSize(text, cv::FONT_HERSHEY_SIMPLEX, font_scale, thickness, &descent);
    const cv::Size plate(extent.width + 2 * margin, extent.height + descent + margin);
    const cv::Point origin(std::max(0, std::min(corner.x, canvas_.cols - plate.width)),
                           std::max(0, corner.y - plate.height));
    cv::rectangle(canvas_, cv::Rect(origin, plate), color_of(index), cv::FILLED);
    cv::putText(canvas_, text, origin + cv::Point(margin, margin + extent.height), cv::FONT_HERSHEY_SIMPLEX, font_scale,
                cv::Scalar::all(0), thickness, cv::LINE_AA);
    return plate.height;
  }

  // Small boxes come in crowds, which captions of the full size would hide.
  void caption(const Detection& detection) {
    const Box& box = detection.box;
    caption(detection.label, detection.score, detection.index, place(box.x1, box.y1),
            (box.x2 - box.x1) * scale_x_ < 50 * unit_);
  }

 private:
  cv::Point place(float x, float y) const { return {cvRound(x * scale_x_), cvRound(y * scale_y_)}; }

  cv::Mat canvas_;
  double scale_x_;
  double scale_y_;
  double unit_;
};

}  // namespace

void draw(cv::Mat canvas, const ImageResult& result) {
  Painter painter(std::move(canvas), result.size);
  // The best are drawn last, and captions after every outline, so that they stay readable.
  const auto& detections = result.detections;
  for (auto it = detections.rbegin(); it != detections.rend(); ++it) painter.outline(*it);
  for (auto it = detections.rbegin(); it != detections.rend(); ++it) painter.caption(*it);
  int line = 0;
  int height = 0;
  for (const Class& found : result.classes)
    height = painter.caption(found.label, found.score, 0, {0, ++line * height}, false);
}

}  // namespace avocet::vision::opencv
