// Frames from a camera, a stream or a file.
#pragma once

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>

#include "vision/image.h"

namespace avocet::vision {

class Capture;

enum class SourceKind {
  kDevice,  // /dev/video0, any other path under /dev, or a number alone
  kStream,  // a URL; rtsp and http can be opened
  kFile,
};

SourceKind source_kind(std::string_view source);

// The source without the user name, password and query of a URL. Only this form may be shown or logged.
std::string redact(std::string_view source);

struct VideoOptions {
  std::chrono::milliseconds open_timeout{10'000};
  std::chrono::milliseconds read_timeout{5'000};
  std::stop_token stop;  // makes a wait for a stream fail at once; a device's runs to its time-out
};

// For one thread at a time. Errors name the source in its redacted form.
class VideoSource {
 public:
  // Throws InvalidInput if the source is missing, does not answer in time or holds no video.
  explicit VideoSource(const std::string& source, const VideoOptions& options = {});
  VideoSource(VideoSource&&) noexcept;
  VideoSource& operator=(VideoSource&&) noexcept;
  ~VideoSource();

  SourceKind kind() const { return kind_; }

  // As the source declares them, or zero.
  double frames_per_second() const;
  int64_t frame_count() const;

  // Moves to the next frame without converting it. Returns false at the end of a file, and throws if a device or a
  // stream stops.
  bool advance();

  // The frame that advance() reached, in memory of its own.
  Image image();

  std::optional<Image> read() { return advance() ? std::optional(image()) : std::nullopt; }

 private:
  std::string shown_;
  SourceKind kind_;
  std::unique_ptr<Capture> capture_;
};

}  // namespace avocet::vision
