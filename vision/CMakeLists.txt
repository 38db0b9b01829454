find_package(JPEG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(HWY REQUIRED IMPORTED_TARGET libhwy)

avocet_library(vision
  SOURCES decoder.cc detectors.cc filters.cc image.cc image_model.cc jpeg.cc labels.cc media.cc orientation.cc
          preprocessor.cc recipe_file.cc recipes.cc resample.cc result.cc video_source.cc
  PUBLIC avocet_runtime nlohmann_json::nlohmann_json
  PRIVATE avocet_reference JPEG::JPEG PkgConfig::EXIF PkgConfig::HWY tomlplusplus::tomlplusplus)

# Debian's OpenCVConfig.cmake and opencv4.pc come only with libopencv-dev, which brings every other OpenCV module too.
if(NOT AVOCET_INFERENCE_ONLY)
  find_path(OPENCV_HEADERS opencv2/videoio.hpp PATH_SUFFIXES opencv4 REQUIRED)
  pkg_check_modules(FFMPEG REQUIRED IMPORTED_TARGET libavcodec libavformat libavutil libswscale)
  avocet_module(media
    SOURCES opencv/drawing.cc opencv/ffmpeg.cc opencv/module.cc opencv/v4l2.cc
    LIBRARIES avocet_base opencv_core opencv_imgcodecs opencv_imgproc opencv_videoio PkgConfig::FFMPEG
              -Wl,--no-undefined)
  target_include_directories(avocet_media SYSTEM PRIVATE ${OPENCV_HEADERS})
  add_dependencies(avocet_vision avocet_media)
endif()
