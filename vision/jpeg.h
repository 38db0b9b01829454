// JPEG goes straight to libjpeg-turbo. OpenCV would fill a truncated file with grey, and takes long to load.
#pragma once

#include "vision/image.h"

namespace avocet::vision {

Image decode_jpeg(const Bytes& file, const Reduction& reduction);

}  // namespace avocet::vision
