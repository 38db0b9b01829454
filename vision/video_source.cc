#include "vision/video_source.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "base/error.h"
#include "vision/media.h"

namespace avocet::vision {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSchemeEnd = "://";
constexpr std::array<std::string_view, 2> kSchemes{"rtsp", "http"};

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

void check_access(const fs::path& path, int mode, const char* hint) {
  if (::access(path.c_str(), mode) != 0) throw InvalidInput(std::generic_category().message(errno), hint);
}

// What to give the media module. A file's path is made absolute, so that FFmpeg cannot take it for one of its
// protocols.
std::string locate(const std::string& source, SourceKind kind) {
  if (source.empty() || source.find('\0') != std::string::npos) throw InvalidInput("that is no name of a video source");
  std::error_code ignored;
  if (kind == SourceKind::kStream) {
    // FFmpeg 5 passes no TLS settings on to RTSP's connection or to a playlist's segments.
    if (source.starts_with("rtsps:") || source.starts_with("https:")) {
      throw InvalidInput("TLS is not supported, since the camera's certificate could not be checked",
                         "use rtsp:// or http://, on a network that you trust or through a tunnel");
    }
    if (std::ranges::count(kSchemes, source.substr(0, source.find(kSchemeEnd))) == 0) {
      throw InvalidInput("that kind of URL is not supported", "use rtsp:// or http://");
    }
    return source;
  }
  if (kind == SourceKind::kDevice) {
    std::string device = is_number(source) ? "/dev/video" + source : source;
    if (!fs::exists(device, ignored)) {
      throw InvalidInput("there is no such camera", "plug it in; `ls /dev/video*` lists those that are present");
    }
    if (!fs::is_character_file(device, ignored)) throw InvalidInput("it is not a camera");
    check_access(device, R_OK | W_OK, "add this user to the group `video`");
    return device;
  }
  check_access(source, R_OK, "");
  if (!fs::is_regular_file(source, ignored)) throw InvalidInput("it is not a regular file");
  return fs::absolute(source);
}

}  // namespace

SourceKind source_kind(std::string_view source) {
  if (source.find(kSchemeEnd) != std::string_view::npos) return SourceKind::kStream;
  // /dev/shm holds ordinary files.
  const bool is_device = is_number(source) || (source.starts_with("/dev/") && !source.starts_with("/dev/shm/"));
  return is_device ? SourceKind::kDevice : SourceKind::kFile;
}

std::string redact(std::string_view source) {
  const size_t scheme_end = source.find(kSchemeEnd);
  const size_t start = scheme_end == std::string_view::npos ? 0 : scheme_end + kSchemeEnd.size();
  std::string_view rest = source.substr(start);
  // People leave "/", "?" and "@" in passwords unescaped, so all before the last "@" counts as one. So it does in a URL
  // whose scheme was mistyped.
  const size_t at = rest.rfind('@');
  const bool has_login = at != std::string_view::npos && (start != 0 || rest.find(':') < at);
  if (start == 0 && !has_login) return std::string(source);
  // Cameras also take passwords as name=value, in the query or even in the path.
  const size_t values = rest.find_first_of("?=");
  std::string shown(source.substr(0, start));
  if (has_login && values < at) return shown + "***";
  const size_t host = has_login ? at + 1 : 0;
  shown += rest.substr(host, values == std::string_view::npos ? values : values - host);
  return values == std::string_view::npos ? shown : shown + rest[values] + "***";
}

VideoSource::VideoSource(const std::string& source, const VideoOptions& options)
    : shown_(quote(redact(source))), kind_(source_kind(source)) {
  with_context("cannot open " + shown_, [&] {
    const std::string location = locate(source, kind_);
    capture_ = media().open(location, kind_, options);
  });
}

VideoSource::VideoSource(VideoSource&&) noexcept = default;
VideoSource& VideoSource::operator=(VideoSource&&) noexcept = default;
VideoSource::~VideoSource() = default;

double VideoSource::frames_per_second() const { return capture_->frames_per_second(); }
int64_t VideoSource::frame_count() const { return capture_->frame_count(); }

bool VideoSource::advance() {
  if (capture_->advance()) return true;
  require(kind_ == SourceKind::kFile, "{} has stopped giving frames", shown_);
  return false;
}

Image VideoSource::image() {
  return with_context(shown_, [&] {
    Pixels pixels = capture_->pixels();
    return pixels.yuv ? Image(pixels.size, std::move(*pixels.yuv)) : Image(pixels.size, std::move(pixels.bytes));
  });
}

}  // namespace avocet::vision
