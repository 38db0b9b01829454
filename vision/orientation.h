// Cameras store a photo as the sensor saw it, with an EXIF tag that says which way is up.
#pragma once

#include "vision/image.h"

namespace avocet::vision {

// What comes before EXIF data in a JPEG file, and in some other files.
inline constexpr std::string_view kExifSignature{"Exif\0\0", 6};

// How to read the stored pixels to get an upright image.
struct Orientation {
  bool transposed = false;
  bool reversed_x = false;  // along the stored axes
  bool reversed_y = false;

  Size apply(Size size) const { return transposed ? Size{size.height, size.width} : size; }
};

// With or without the signature. Data that cannot be read leaves the image as it is.
Orientation read_orientation(std::string_view exif);

Image turn_upright(Image stored, Orientation orientation);

}  // namespace avocet::vision
