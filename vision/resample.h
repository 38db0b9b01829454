// Resizes with a triangle filter that widens when it shrinks, so that nothing aliases. It is the filter of Pillow's
// BILINEAR, which is what torchvision trains with, and plain bilinear interpolation when it enlarges.
#pragma once

#include "base/boxes.h"
#include "vision/image.h"

namespace avocet::vision {

// Scales the part `crop` of the image to `size`, and passes each row of blue, green and red bytes to `sink`, in order.
void resample(const Image& image, const Box& crop, Size size,
              const std::function<void(int y, const uint8_t* row)>& sink);

}  // namespace avocet::vision
