// Files and streams are read with FFmpeg's own libraries. OpenCV's wrapper holds one lock for the whole process while
// it opens a source, so a camera that hangs would stall all the others, and its waits cannot be interrupted.
extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/display.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

#include <array>
#include <cmath>
#include <opencv2/core.hpp>

#include "base/error.h"
#include "vision/opencv/opencv.h"

namespace avocet::vision::opencv {
namespace {

using Clock = std::chrono::steady_clock;

// A stream's first picture waits for a key frame, which some cameras send only every ten seconds.
constexpr int kReadTimeoutsPerPicture = 3;

template <typename T, void (*release)(T**)>
struct Release {
  void operator()(T* object) const { release(&object); }
};

template <typename T, void (*release)(T**)>
using Owned = std::unique_ptr<T, Release<T, release>>;

template <typename T>
T* allocated(T* object) {
  if (object == nullptr) throw std::bad_alloc();
  return object;
}

// Phones store video on its side, with a matrix that turns it upright.
std::optional<cv::RotateFlags> rotation_of(const AVStream& stream) {
  const uint8_t* matrix = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, nullptr);
  const double degrees = matrix != nullptr ? av_display_rotation_get(reinterpret_cast<const int32_t*>(matrix)) : 0;
  const std::array<std::optional<cv::RotateFlags>, 4> anticlockwise{std::nullopt, cv::ROTATE_90_COUNTERCLOCKWISE,
                                                                    cv::ROTATE_180, cv::ROTATE_90_CLOCKWISE};
  return std::isfinite(degrees) ? anticlockwise.at(std::lround(degrees / 90) & 3) : std::nullopt;
}

// The frame's own planes, if they are 8-bit YUV.
std::optional<Yuv> as_yuv(const AVFrame& frame) {
  const AVPixFmtDescriptor* format = av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame.format));
  if (format == nullptr || format->nb_components != 3 || (format->flags & ~AV_PIX_FMT_FLAG_PLANAR) != 0 ||
      format->log2_chroma_w > 1) {
    return std::nullopt;
  }
  const bool is_jpeg = std::string_view(format->name).starts_with("yuvj");
  Yuv yuv{.full_range = is_jpeg || frame.color_range == AVCOL_RANGE_JPEG};
  if (frame.colorspace == AVCOL_SPC_BT709) std::tie(yuv.red_share, yuv.blue_share) = std::pair(0.2126, 0.0722);
  if (frame.colorspace == AVCOL_SPC_BT2020_NCL) std::tie(yuv.red_share, yuv.blue_share) = std::pair(0.2627, 0.0593);
  const Size span{1 << format->log2_chroma_w, 1 << format->log2_chroma_h};
  for (int c = 0; c < 3; ++c) {
    const AVComponentDescriptor& part = format->comp[c];
    if (part.depth != 8) return std::nullopt;
    yuv.planes[c] = {frame.data[part.plane] + part.offset, frame.linesize[part.plane], part.step,
                     c == 0 ? Size{1, 1} : span, !is_jpeg && frame.chroma_location != AVCHROMA_LOC_CENTER};
  }
  // The decoder counts references, so this keeps the planes without copying them.
  yuv.owner = Owned<AVFrame, av_frame_free>(allocated(av_frame_clone(&frame)));
  return yuv;
}

class FfmpegCapture final : public Capture {
 public:
  FfmpegCapture(const std::string& source, SourceKind kind, VideoOptions options)
      : is_file_(kind == SourceKind::kFile), options_(std::move(options)) {
    // FFmpeg's messages quote URLs with their passwords.
    av_log_set_level(AV_LOG_QUIET);
    open_input(source);
    open_decoder();
  }

  double frames_per_second() const override {
    const AVRational rate = stream_->avg_frame_rate.num > 0 ? stream_->avg_frame_rate : stream_->r_frame_rate;
    return rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 0;
  }

  int64_t frame_count() const override {
    constexpr double kLargestBelievable = 1e12;
    const double seconds = static_cast<double>(input_->duration) / AV_TIME_BASE;
    const double count =
        stream_->nb_frames > 0 ? static_cast<double>(stream_->nb_frames) : seconds * frames_per_second();
    return count > 0 && count < kLargestBelievable ? std::llround(count) : 0;
  }

  // Damaged packets are passed over, as a player would.
  bool advance() override {
    const Clock::time_point limit = Clock::now() + kReadTimeoutsPerPicture * options_.read_timeout;
    deadline_ = Clock::now() + options_.read_timeout;
    while (true) {
      const int received = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (received == 0) return true;
      if (received == AVERROR_EOF || must_give_up()) return false;
      if (av_read_frame(input_.get(), packet_.get()) < 0) {
        // The decoder still holds a file's last frames.
        if (!is_file_ || avcodec_send_packet(decoder_.get(), nullptr) < 0) return false;
      } else if (packet_->stream_index == stream_->index) {
        deadline_ = std::min(limit, Clock::now() + options_.read_timeout);
        avcodec_send_packet(decoder_.get(), packet_.get());
      }
      av_packet_unref(packet_.get());
    }
  }

  Pixels pixels() override {
    const AVFrame& frame = *frame_;
    if (auto yuv = rotation_ ? std::nullopt : as_yuv(frame)) return {{frame.width, frame.height}, {}, std::move(yuv)};
    prepare_converter(frame);
    // The converter's SIMD needs room at the end of each row, or it leaves the last columns out.
    constexpr int kBlock = 32;
    const cv::Mat padded(frame.height + 1, round_up(frame.width, kBlock), CV_8UC3);
    const std::array<uint8_t*, 4> planes{padded.data};
    const std::array<int, 4> strides{static_cast<int>(padded.step)};
    require(sws_scale(converter_.get(), frame.data, frame.linesize, 0, frame.height, planes.data(), strides.data()) > 0,
            "a frame cannot be converted");
    const cv::Mat picture = padded(cv::Rect(0, 0, frame.width, frame.height));
    if (!rotation_) return as_pixels(picture);
    cv::Mat upright;
    cv::rotate(picture, upright, *rotation_);
    return as_pixels(std::move(upright));
  }

 private:
  bool must_give_up() const { return options_.stop.stop_requested() || (!is_file_ && Clock::now() >= deadline_); }

  void check(int status) const {
    if (status >= 0) return;
    if (is_file_) throw InvalidInput("it is not a video, or it is truncated or damaged");
    std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
    av_strerror(status, reason.data(), reason.size());
    const double seconds = std::chrono::duration<double>(options_.open_timeout).count();
    throw InvalidInput(must_give_up() ? fmt::format("it gave no video within {:g} s", seconds) : reason.data(),
                       "check the address, the path, the user name and the password");
  }

  void open_input(const std::string& source) {
    deadline_ = Clock::now() + options_.open_timeout;
    AVFormatContext* input = allocated(avformat_alloc_context());
    input->interrupt_callback = {[](void* self) -> int { return static_cast<FfmpegCapture*>(self)->must_give_up(); },
                                 this};
    AVDictionary* settings = nullptr;
    // A playlist can lead neither from a file to the network nor the other way, and a % in a name is no pattern.
    av_dict_set(&settings, "protocol_whitelist", is_file_ ? "file" : "rtp,udp,tcp,http", 0);
    av_dict_set(&settings, "pattern_type", "none", 0);
    av_dict_set(&settings, "rtsp_flags", "prefer_tcp", 0);
    av_dict_set(&settings, "allowed_media_types", "video", 0);
    const int status = avformat_open_input(&input, source.c_str(), nullptr, &settings);
    av_dict_free(&settings);
    check(status);
    input_.reset(input);
    // RTSP has already named its codec. Probing would hold back seconds of frames, and then deliver them stale.
    if (!source.starts_with("rtsp")) check(avformat_find_stream_info(input, nullptr));
  }

  void open_decoder() {
    const AVCodec* codec = nullptr;
    const int index = av_find_best_stream(input_.get(), AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0);
    check(index);
    stream_ = input_->streams[index];
    rotation_ = rotation_of(*stream_);
    decoder_.reset(allocated(avcodec_alloc_context3(codec)));
    check(avcodec_parameters_to_context(decoder_.get(), stream_->codecpar));
    decoder_->max_pixels = kMaxImagePixels;
    // Each thread that decodes frames side by side delays them by one more, which only a file can afford.
    decoder_->thread_count = 0;
    decoder_->thread_type = is_file_ ? FF_THREAD_FRAME | FF_THREAD_SLICE : FF_THREAD_SLICE;
    check(avcodec_open2(decoder_.get(), codec, nullptr));
  }

  // A stream may change its size or its colours at any frame.
  void prepare_converter(const AVFrame& frame) {
    const std::array<int, 5> wanted{frame.width, frame.height, frame.format, frame.colorspace, frame.color_range};
    if (converter_ && wanted == converts_) return;
    converter_.reset(sws_getContext(frame.width, frame.height, static_cast<AVPixelFormat>(frame.format), frame.width,
                                    frame.height, AV_PIX_FMT_BGR24, SWS_BILINEAR, nullptr, nullptr, nullptr));
    require(converter_ != nullptr, "a frame's pixel format is not supported");
    constexpr int kUnchanged = 1 << 16;
    const int* coefficients = sws_getCoefficients(frame.colorspace);
    sws_setColorspaceDetails(converter_.get(), coefficients, frame.color_range == AVCOL_RANGE_JPEG, coefficients, 1, 0,
                             kUnchanged, kUnchanged);
    converts_ = wanted;
  }

  const bool is_file_;
  const VideoOptions options_;
  Clock::time_point deadline_;
  Owned<AVFormatContext, avformat_close_input> input_;
  const AVStream* stream_ = nullptr;
  std::optional<cv::RotateFlags> rotation_;
  Owned<AVCodecContext, avcodec_free_context> decoder_;
  Owned<AVPacket, av_packet_free> packet_{allocated(av_packet_alloc())};
  Owned<AVFrame, av_frame_free> frame_{allocated(av_frame_alloc())};
  std::unique_ptr<SwsContext, void (*)(SwsContext*)> converter_{nullptr, sws_freeContext};
  std::array<int, 5> converts_{};
};

}  // namespace

std::unique_ptr<Capture> open_video(const std::string& source, SourceKind kind, const VideoOptions& options) {
  return std::make_unique<FfmpegCapture>(source, kind, options);
}

}  // namespace avocet::vision::opencv
