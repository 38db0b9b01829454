#include "vision/media.h"

#include <cstdlib>

#include "base/error.h"
#include "base/files.h"
#include "base/module.h"

namespace avocet::vision {
namespace {

// OpenCV takes these settings from the environment alone, which is safe to change only before any thread starts.
[[maybe_unused]] const bool kEnvironmentIsSet = [] {
  ::setenv("OPENCV_IO_MAX_IMAGE_PIXELS", std::to_string(kMaxImagePixels).c_str(), 1);
  ::setenv("OPENCV_IO_MAX_IMAGE_WIDTH", std::to_string(kMaxImageSide).c_str(), 1);
  ::setenv("OPENCV_IO_MAX_IMAGE_HEIGHT", std::to_string(kMaxImageSide).c_str(), 1);
  ::setenv("OPENCV_LOG_LEVEL", "SILENT", 0);
  return true;
}();

const Media* load() {
  try {
    return load_function<const Media*()>(module_folder() / "libavocet_media.so", "avocet_media")();
  } catch (const Error& error) {
    throw Error(fmt::format("video, drawing and images other than JPEG need the media module: {}", error.what()),
                "keep lib/avocet beside bin, and install OpenCV's imgcodecs and videoio libraries");
  }
}

}  // namespace

const Media& media() {
  static const Media* const loaded = load();
  return *loaded;
}

}  // namespace avocet::vision
