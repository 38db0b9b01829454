#include "vision/image.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/files.h"
#include "vision/jpeg.h"
#include "vision/media.h"
#include "vision/orientation.h"
#include "vision/resample.h"

namespace avocet::vision {
namespace {

using namespace std::string_view_literals;

constexpr auto kJpegSignature = "\xFF\xD8\xFF"sv;
constexpr size_t kWebpHeader = 12;

size_t byte_count(Size size) {
  check_image_size(size);
  return static_cast<size_t>(size.width) * size.height * Image::kChannels;
}

bool is_webp(std::string_view file) {
  return file.size() >= kWebpHeader && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP";
}

// OpenCV turns PNG and TIFF images upright, but not these. Each chunk is a name, a size and an even number of bytes.
Orientation webp_orientation(std::string_view file) {
  uint32_t size = 0;
  for (size_t at = kWebpHeader; at + 8 <= file.size(); at += 8 + round_up<size_t>(size, 2)) {
    std::memcpy(&size, file.data() + at + 4, sizeof size);
    if (file.substr(at, 4) == "EXIF") return read_orientation(file.substr(at + 8, size));
  }
  return {};
}

}  // namespace

void check_image_size(Size size) {
  if (size.width < 1 || size.height < 1) throw InvalidInput("the image has no pixels");
  if (std::max(size.width, size.height) > kMaxImageSide || int64_t{size.width} * size.height > kMaxImagePixels) {
    throw InvalidInput(fmt::format("the image is {}x{}, which is more than {} pixels, or more than {} on a side",
                                   size.width, size.height, kMaxImagePixels, kMaxImageSide),
                       "scale it down");
  }
}

Image::Image(Size size) : Image(size, Bytes::allocate(byte_count(size))) {}

Image::Image(Size size, Bytes pixels) : size_(size), source_size_(size), pixels_(std::move(pixels)) {
  if (pixels_.size() != byte_count(size)) {
    throw InvalidInput(
        fmt::format("a {}x{} image has {} bytes, not {}", size.width, size.height, byte_count(size), pixels_.size()));
  }
}

Image::Image(Size size, Yuv yuv) : size_(size), source_size_(size), yuv_(std::move(yuv)) { check_image_size(size); }

// OpenCV knows more formats, but reads them through libraries that were not written for files from the network.
bool has_image_signature(const Bytes& file) {
  const std::string_view text = file.text();
  constexpr std::array kSignatures{kJpegSignature, "\x89PNG\r\n\x1a\n"sv, "II*\0"sv, "MM\0*"sv};
  // The size of a BMP file's header fits one byte.
  const bool is_bmp = text.size() > 18 && text.starts_with("BM") && text.substr(15, 3) == "\0\0\0"sv;
  const bool is_pnm =
      text.size() > 2 && text[0] == 'P' && text[1] >= '1' && text[1] <= '6' && " \t\r\n"sv.find(text[2]) != text.npos;
  return is_bmp || is_webp(text) || is_pnm ||
         std::ranges::any_of(kSignatures, [&](auto part) { return text.starts_with(part); });
}

Image decode_image(const Bytes& file, const Reduction& reduction) {
  if (file.size() == 0) throw InvalidInput("the image is empty");
  if (!has_image_signature(file)) throw InvalidInput("it is not a JPEG, PNG, BMP, TIFF, WebP or PNM image");
  if (file.size() > std::numeric_limits<int>::max()) throw InvalidInput("the image's file is larger than 2 GiB");
  if (file.text().starts_with(kJpegSignature)) return decode_jpeg(file, reduction);
  Pixels pixels = media().decode(file);
  return turn_upright({pixels.size, std::move(pixels.bytes)},
                      is_webp(file.text()) ? webp_orientation(file.text()) : Orientation());
}

Image read_image(const std::filesystem::path& path, const Reduction& reduction) {
  const Bytes file = map_file(path);
  return with_context(path.string(), [&] { return decode_image(file, reduction); });
}

Bytes encode_image(const Image& image, const std::string& extension) {
  return media().encode(image.yuv() != nullptr ? resized(image, image.size()) : image, extension);
}

}  // namespace avocet::vision
