// Images, and their files.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>

#include "base/bytes.h"

namespace avocet::vision {

// Enough for a 64-megapixel photo. A small file can declare this many, and a board must still have room for them.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 26;
inline constexpr int kMaxImageSide = 65'500;

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size&) const = default;
};

// Where the bytes of one channel lie.
struct Plane {
  const uint8_t* first = nullptr;
  ptrdiff_t row_bytes = 0;
  int step = 1;            // from one sample of a row to the next
  Size span{1, 1};         // the pixels that share a sample
  bool sits_left = false;  // a sample lies on the first of those along a row, not in their middle
};

// A frame as a camera or a video decoder gives it: I420, NV12, YUYV or any other order of 8-bit samples.
struct Yuv {
  std::shared_ptr<const void> owner;
  std::array<Plane, 3> planes;
  bool full_range = false;   // or else Y is from 16 to 235
  double red_share = 0.299;  // of Y; these are BT.601's
  double blue_share = 0.114;
};

// An upright picture: dense rows of blue, green and red bytes, or else a YUV frame. Copies share the pixels.
class Image {
 public:
  static constexpr int kChannels = 3;

  // The pixels are not initialised. All throw InvalidInput if the size is empty or past the limits.
  explicit Image(Size size);
  Image(Size size, Bytes pixels);
  Image(Size size, Yuv yuv);

  Size size() const { return size_; }

  // Unless this is null, there are no rows or pixels: resample() converts only as many as it makes.
  const Yuv* yuv() const { return yuv_ ? &*yuv_ : nullptr; }
  const Bytes& pixels() const { return pixels_; }
  size_t row_bytes() const { return static_cast<size_t>(size_.width) * kChannels; }
  uint8_t* row(int y) const { return reinterpret_cast<uint8_t*>(pixels_.data()) + y * row_bytes(); }

  // The size of the picture that this stands for, which is larger if it was decoded at a reduced scale. Results are in
  // the source's pixels.
  Size source_size() const { return source_size_; }
  void set_source_size(Size size) { source_size_ = size; }

 private:
  Size size_;
  Size source_size_;
  Bytes pixels_;
  std::optional<Yuv> yuv_;
};

// Throws InvalidInput if no Image may have this size.
void check_image_size(Size size);

// Given a picture's upright size, how many times its sides may be shrunk while it is decoded.
using Reduction = std::function<double(Size)>;

// JPEG, PNG, BMP, TIFF, WebP or PNM, turned upright by its EXIF tag. Grey becomes three equal channels, alpha is
// dropped and 16 bits become 8. Throws InvalidInput if the file is something else, damaged or too large.
Image decode_image(const Bytes& file, const Reduction& reduction = {});
Image read_image(const std::filesystem::path& path, const Reduction& reduction = {});

// By the first bytes of a file.
bool has_image_signature(const Bytes& file);

// `extension` names the format: ".jpg", ".png" and so on, in either case.
Bytes encode_image(const Image& image, const std::string& extension);

}  // namespace avocet::vision
