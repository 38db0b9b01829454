// Images and graphs that the tests of vision/ share.
#pragma once

#include <array>
#include <random>

#include "graph/builder.h"
#include "tests/support/support.h"
#include "vision/image.h"

namespace avocet::vision {

inline Image painted(Size size, const std::function<int(int x, int y, int channel)>& value) {
  Image image(size);
  for (int y = 0; y < size.height; ++y) {
    for (int i = 0; i < 3 * size.width; ++i) image.row(y)[i] = static_cast<uint8_t>(value(i / 3, y, i % 3));
  }
  return image;
}

inline Image noise(Size size) {
  std::mt19937 generator(size.width);
  return painted(size, [&](int, int, int) { return generator() % 256; });
}

inline std::array<int, 3> pixel(const Image& image, int x, int y) {
  const uint8_t* at = image.row(y) + 3 * x;
  return {at[0], at[1], at[2]};
}

// FNV-1a. Tests pin these, so that a run on any processor is compared with the same bytes.
inline uint64_t fingerprint(const Bytes& bytes, uint64_t hash = 0xCBF29CE484222325) {
  for (const unsigned char byte : bytes.text()) hash = (hash ^ byte) * 0x100000001B3;
  return hash;
}

// An input "image", and outputs "a", "b" and so on that are zeros.
inline Graph graph_of(Shape input, const std::vector<Shape>& outputs = {{1}}, DType dtype = DType::kFloat32) {
  Builder b;
  b.input("image", {.dtype = dtype, .shape = std::move(input)});
  char name = 'a';
  for (const Shape& shape : outputs) {
    b.output({name++}, b.constant(Tensor::of(shape, std::vector<float>(element_count(shape)))));
  }
  return std::move(b).finish();
}

}  // namespace avocet::vision
