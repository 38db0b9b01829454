// Resizes an image, and converts its colours on the way. The arithmetic is integer and no sum is rounded before it is
// whole, so every processor gives the same bytes.
#pragma once

#include "base/boxes.h"
#include "graph/recipe.h"
#include "vision/image.h"

namespace avocet::vision {

// Channel c of pixel x, in the order blue, green, red, is first[x * pixel_step + c * channel_step].
struct PixelRow {
  const uint8_t* first;
  int pixel_step = Image::kChannels;
  int channel_step = 1;
};

using RowSink = std::function<void(int y, PixelRow row)>;

// Scales the part `crop` of the image to `size`, and passes each row to `sink`, in order.
void resample(const Image& image, const Box& crop, Size size, Filter filter, const RowSink& sink);

// The whole image at this size, as blue, green and red bytes of its own.
Image resized(const Image& image, Size size, Filter filter = Filter::kSmoothLinear);

}  // namespace avocet::vision
