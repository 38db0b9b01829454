// jpeglib.h needs FILE.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include "tests/vision/pictures.h"

namespace avocet::vision {
namespace {

using test::error_of;
using testing::HasSubstr;

std::string jpeg_of(const Image& image, uint8_t orientation = 0) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &buffer, &size);
  info.image_width = image.size().width;
  info.image_height = image.size().height;
  info.input_components = 3;
  info.in_color_space = JCS_EXT_BGR;
  jpeg_set_defaults(&info);
  jpeg_start_compress(&info, TRUE);
  if (orientation != 0) {
    std::string exif("Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0?\0\0\0\0\0\0\0", 32);
    exif[exif.find('?')] = static_cast<char>(orientation);
    jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()), exif.size());
  }
  for (int y = 0; y < image.size().height; ++y) {
    JSAMPROW row = image.row(y);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string file(reinterpret_cast<char*>(buffer), size);
  std::free(buffer);
  return file;
}

Image decode(const std::string& file, double reduction = 1) {
  return decode_image(Bytes::borrow(file.data(), file.size()), [&](Size) { return reduction; });
}

TEST(Jpeg, EveryExifOrientationIsTurnedUpright) {
  const Image stored = painted({96, 32}, [](int x, int y, int) { return x < 16 && y < 16 ? 255 : 0; });
  // Where the EXIF standard says that the stored top left corner is seen, for the values 1 to 8.
  const std::array<std::pair<bool, bool>, 8> right_and_bottom{{{false, false},
                                                               {true, false},
                                                               {true, true},
                                                               {false, true},
                                                               {false, false},
                                                               {true, false},
                                                               {true, true},
                                                               {false, true}}};
  for (uint8_t value = 1; value <= 8; ++value) {
    const Image image = decode(jpeg_of(stored, value));
    ASSERT_EQ(image.size(), (value <= 4 ? Size{96, 32} : Size{32, 96}));
    const auto [right, bottom] = right_and_bottom[value - 1];
    EXPECT_GT(pixel(image, right ? image.size().width - 4 : 4, bottom ? image.size().height - 4 : 4)[1], 200) << +value;
  }
}

TEST(Jpeg, AReducedImageRemembersTheUprightSourceSize) {
  const Image image = decode(jpeg_of(noise({200, 120}), 6), 5.5);
  EXPECT_EQ(image.size(), (Size{30, 50}));
  EXPECT_EQ(image.source_size(), (Size{120, 200}));
}

TEST(Jpeg, DecodesToTheSameBytesOnEveryProcessorAtEveryScale) {
  const std::string file = jpeg_of(noise({131, 77}));
  uint64_t hash = 0;
  for (const double reduction : {1, 2, 4, 8}) hash = fingerprint(decode(file, reduction).pixels(), hash);
  EXPECT_EQ(hash, 18188633222670485706U);
}

TEST(Jpeg, AFileCutAnywhereIsRefused) {
  const std::string file = jpeg_of(noise({64, 48}));
  for (size_t size = 0; size < file.size() - 8; size += 23) EXPECT_THROW(decode(file.substr(0, size)), InvalidInput);
  EXPECT_THAT(error_of([&] { decode(file.substr(0, file.size() - 100)); }), HasSubstr("truncated"));
}

TEST(Jpeg, AHugeDeclaredSizeIsRefusedBeforeDecoding) {
  std::string file = jpeg_of(noise({16, 16}));
  file.replace(file.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x01");
  EXPECT_THAT(error_of([&] { decode(file); }), HasSubstr("the image is 61441x61441"));
}

TEST(Image, OtherFilesAreRefused) {
  EXPECT_THAT(error_of([] { decode(""); }), HasSubstr("empty"));
  EXPECT_THAT(error_of([] { decode("BMW owners' club, minutes"); }), HasSubstr("not a JPEG"));
  EXPECT_THROW(Image({2, 2}, Bytes::allocate(11)), InvalidInput);
  EXPECT_THROW(Image({0, 2}), InvalidInput);
}

}  // namespace
}  // namespace avocet::vision
