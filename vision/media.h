// What Avocet needs from OpenCV. It lives in a module that is loaded on first need, because OpenCV's codecs bring some
// two hundred libraries with them.
#pragma once

#include "vision/result.h"
#include "vision/video_source.h"

namespace avocet::vision {

// Dense rows of blue, green and red bytes, or else a YUV frame.
struct Pixels {
  Size size;
  Bytes bytes;
  std::optional<Yuv> yuv;
};

class Capture {
 public:
  virtual ~Capture() = default;

  virtual double frames_per_second() const = 0;
  virtual int64_t frame_count() const = 0;

  // False if no frame came.
  virtual bool advance() = 0;
  virtual Pixels pixels() = 0;
};

class Media {
 public:
  virtual ~Media() = default;

  virtual Pixels decode(const Bytes& file) const = 0;
  virtual Bytes encode(const Image& image, const std::string& extension) const = 0;
  virtual void draw(const Image& canvas, const ImageResult& result) const = 0;

  // Throws InvalidInput if the source cannot be opened.
  virtual std::unique_ptr<Capture> open(const std::string& source, SourceKind kind,
                                        const VideoOptions& options) const = 0;
};

// Loads the module, once.
const Media& media();

}  // namespace avocet::vision
