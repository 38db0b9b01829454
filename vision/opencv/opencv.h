// What the module's files share.
#pragma once

#include <opencv2/core/mat.hpp>

#include "vision/media.h"

namespace avocet::vision::opencv {

// Neither copies the pixels.
cv::Mat as_matrix(const Image& image);
Pixels as_pixels(cv::Mat matrix);

void draw(cv::Mat canvas, const ImageResult& result);

std::unique_ptr<Capture> open_v4l2(const std::string& device, const VideoOptions& options);
std::unique_ptr<Capture> open_video(const std::string& source, SourceKind kind, const VideoOptions& options);

}  // namespace avocet::vision::opencv
