#include "vision/jpeg.h"

// jpeglib.h needs FILE and size_t, and jerror.h needs jpeglib.h.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <csetjmp>
#include <vector>

#include "base/error.h"
#include "vision/orientation.h"

namespace avocet::vision {
namespace {

// Each scan of a progressive file passes over the whole image, so a small file could otherwise take hours.
constexpr int kMaxScans = 100;
constexpr int kExifMarker = JPEG_APP0 + 1;

Orientation find_orientation(jpeg_saved_marker_ptr marker) {
  for (; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with(kExifSignature)) return read_orientation(data);
  }
  return {};
}

// CMYK files store each ink inverted, as Adobe's programs do.
void inks_to_bgr(const uint8_t* inks, int width, uint8_t* bgr) {
  for (int x = 0; x < width; ++x, inks += 4, bgr += Image::kChannels) {
    for (int c = 0; c < Image::kChannels; ++c) bgr[c] = static_cast<uint8_t>((inks[2 - c] * inks[3] + 127) / 255);
  }
}

class Decompressor {
 public:
  Decompressor() {
    info.err = jpeg_std_error(&errors_);
    info.client_data = this;
    errors_.error_exit = abandon;
    errors_.emit_message = [](j_common_ptr common, int level) {
      // libjpeg only warns of these, and makes up the pixels that are missing.
      const int code = common->err->msg_code;
      if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE ||
                        code == JWRN_MUST_RESYNC)) {
        abandon(common);
      }
    };
    progress_.progress_monitor = [](j_common_ptr common) {
      if (reinterpret_cast<j_decompress_ptr>(common)->input_scan_number > kMaxScans) abandon(common);
    };
    guarded([&] { jpeg_create_decompress(&info); });
    info.progress = &progress_;
  }
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  ~Decompressor() { jpeg_destroy_decompress(&info); }

  // libjpeg reports errors by jumping out of `calls`, which therefore must own nothing.
  void guarded(const std::function<void()>& calls) {
    if (setjmp(escape_) != 0) throw failure();
    calls();
  }

  jpeg_decompress_struct info{};

 private:
  [[noreturn]] static void abandon(j_common_ptr common) {
    std::longjmp(static_cast<Decompressor*>(common->client_data)->escape_, 1);
  }

  InvalidInput failure() {
    constexpr const char* kHint = "copy or save it again";
    if (info.input_scan_number > kMaxScans) {
      return InvalidInput(fmt::format("the JPEG image has more than {} scans", kMaxScans), kHint);
    }
    if (errors_.msg_code == JWRN_JPEG_EOF) return InvalidInput("the JPEG image is truncated", kHint);
    std::array<char, JMSG_LENGTH_MAX> reason{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info), reason.data());
    return InvalidInput(fmt::format("the JPEG image cannot be decoded: {}", reason.data()), kHint);
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
};

}  // namespace

Image decode_jpeg(const Bytes& file, const Reduction& reduction) {
  Decompressor decompressor;
  jpeg_decompress_struct& info = decompressor.info;
  decompressor.guarded([&] {
    jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    jpeg_save_markers(&info, kExifMarker, 0xFFFF);
    jpeg_read_header(&info, TRUE);
  });
  const Orientation orientation = find_orientation(info.marker_list);
  const Size source = orientation.apply({static_cast<int>(info.image_width), static_cast<int>(info.image_height)});
  check_image_size(source);

  const double allowed = reduction ? reduction(source) : 1;
  info.scale_num = 1;
  info.scale_denom = 1;
  while (info.scale_denom < DCTSIZE && 2 * info.scale_denom <= allowed) info.scale_denom *= 2;
  const bool has_inks = info.jpeg_color_space == JCS_CMYK || info.jpeg_color_space == JCS_YCCK;
  info.out_color_space = has_inks ? JCS_CMYK : JCS_EXT_BGR;
  decompressor.guarded([&] { jpeg_start_decompress(&info); });

  Image stored({static_cast<int>(info.output_width), static_cast<int>(info.output_height)});
  std::vector<uint8_t> inks(has_inks ? 4 * info.output_width : 0);
  decompressor.guarded([&] {
    for (int y = 0; y < stored.size().height; ++y) {
      JSAMPROW row = has_inks ? inks.data() : stored.row(y);
      jpeg_read_scanlines(&info, &row, 1);
      if (has_inks) inks_to_bgr(row, stored.size().width, stored.row(y));
    }
  });
  Image upright = turn_upright(std::move(stored), orientation);
  upright.set_source_size(source);
  return upright;
}

}  // namespace avocet::vision
