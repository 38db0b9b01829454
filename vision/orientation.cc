#include "vision/orientation.h"

#include <libexif/exif-data.h>

#include <array>
#include <cstring>

namespace avocet::vision {
namespace {

// For the EXIF values 1 to 8.
constexpr std::array<Orientation, 8> kOrientations{{{false, false, false},
                                                    {false, true, false},
                                                    {false, true, true},
                                                    {false, false, true},
                                                    {true, false, false},
                                                    {true, false, true},
                                                    {true, true, true},
                                                    {true, true, false}}};

}  // namespace

Orientation read_orientation(std::string_view exif) {
  if (exif.starts_with(kExifSignature)) exif.remove_prefix(kExifSignature.size());
  const std::string block = std::string(kExifSignature).append(exif.substr(0, UINT16_MAX));
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(block.data()), block.size()), exif_data_unref);
  const ExifEntry* entry = data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort)) return {};
  const size_t value = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return value >= 1 && value <= kOrientations.size() ? kOrientations[value - 1] : Orientation();
}

Image turn_upright(Image stored, Orientation orientation) {
  if (!orientation.transposed && !orientation.reversed_x && !orientation.reversed_y) return stored;
  const auto [width, height] = stored.size();
  const uint8_t* origin =
      stored.row(orientation.reversed_y ? height - 1 : 0) + (orientation.reversed_x ? width - 1 : 0) * Image::kChannels;
  ptrdiff_t step_x = orientation.reversed_x ? -Image::kChannels : Image::kChannels;
  ptrdiff_t step_y = static_cast<ptrdiff_t>(stored.row_bytes()) * (orientation.reversed_y ? -1 : 1);
  if (orientation.transposed) std::swap(step_x, step_y);

  // In strips, so that the stored rows which a strip reads stay in the cache.
  constexpr int kStrip = 64;
  Image upright(orientation.apply(stored.size()));
  const Size size = upright.size();
  for (int left = 0; left < size.width; left += kStrip) {
    for (int y = 0; y < size.height; ++y) {
      uint8_t* row = upright.row(y);
      for (int x = left; x < std::min(left + kStrip, size.width); ++x) {
        std::memcpy(row + x * Image::kChannels, origin + y * step_y + x * step_x, Image::kChannels);
      }
    }
  }
  return upright;
}

}  // namespace avocet::vision
