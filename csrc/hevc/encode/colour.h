// Converts RGB to full-range BT.601 YCbCr 4:2:0 with centred chroma, as in JPEG. The loops are left
// to the compiler to vectorise.
#pragma once

#include <algorithm>

#include "hevc/encode/form.h"
#include "simd/vectors.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

class ColourConverter {
 public:
  static void convert(const Image& from, YCbCrImage& to) {
    to.luma_width = from.width, to.luma_height = from.height;
    for (int plane = 0; plane < 3; ++plane)
      to.planes[plane].resize(static_cast<size_t>(to.width(plane)) * to.height(plane));
    ColourConverter converter(from);
    for (int y = 0, converted = 0; y < to.height(1); ++y) {
      for (; converted < std::min(2 * y + 1 + kReach, from.height); ++converted)
        converter.convert_row(converted,
                              &to.planes[0][static_cast<size_t>(converted) * from.width]);
      for (int plane = 1; plane < 3; ++plane)
        converter.halve(plane, y, &to.planes[plane][static_cast<size_t>(y) * to.width(1)]);
    }
  }

 private:
  // Half of a Lanczos filter of three lobes, in 4096ths. The loader enlarges chroma bilinearly,
  // which blurs, and a sharp filter here makes up for some of that.
  static constexpr int kReach = 6, kWeightPoint = 12;
  static constexpr int16_t kWeights[kReach] = {1828, 555, -273, -139, 62, 15};
  // Until it is halved, chroma is centred on zero, and has this many bits after the point.
  static constexpr int kPoint = 6;

  explicit ColourConverter(const Image& image)
      : image_(image),
        padded_(image.pixel_bytes == 3 ? 4 * size_t(image.width) : 0),
        rows_(2 * 2 * kReach * size_t(image.width)),
        line_(image.width + 2 * kReach) {}

  // Only the latest rows are kept. The image's edges are repeated.
  int16_t* chroma_row(int plane, int y) {
    const size_t slot = std::clamp(y, 0, image_.height - 1) % (2 * kReach);
    return &rows_[(2 * slot + plane - 1) * image_.width];
  }

  void convert_row(int y, uint8_t* __restrict luma) {
    const int width = image_.width;
    const uint8_t* pixels = image_.at(0, y);
    if (image_.pixel_bytes == 3) {
      uint8_t* const padded = padded_.data();
      for (size_t x = 0; x + 1 < size_t(width); ++x) std::memcpy(padded + 4 * x, pixels + 3 * x, 4);
      std::memcpy(padded + 4 * size_t(width - 1), pixels + 3 * size_t(width - 1), 3);
      pixels = padded;
    }
    int16_t* __restrict cb = chroma_row(1, y), * __restrict cr = chroma_row(2, y);
    for (size_t x = 0; x < size_t(width); ++x) {
      uint32_t pixel;
      std::memcpy(&pixel, pixels + 4 * x, sizeof pixel);
      const int green = pixel >> 8 & 255, red = (pixel & 255) - green,
                blue = (pixel >> 16 & 255) - green;
      constexpr int kShift = 16 - kPoint, kHalf = 1 << (kShift - 1);
      luma[x] = static_cast<uint8_t>(green + ((19595 * red + 7471 * blue + 32768) >> 16));
      cb[x] = static_cast<int16_t>((32768 * blue - 11058 * red + kHalf) >> kShift);
      cr[x] = static_cast<int16_t>((32768 * red - 5329 * blue + kHalf) >> kShift);
    }
  }

  static void filter_down(const int16_t* const* above, const int16_t* const* below, size_t width,
                          int16_t* __restrict line) {
    for (size_t x = 0; x < width; ++x) {
      int sum = 1 << (kWeightPoint - 1);
#pragma GCC unroll 6
      for (int i = 0; i < kReach; ++i) sum += kWeights[i] * int16_t(above[i][x] + below[i][x]);
      line[x] = static_cast<int16_t>(sum >> kWeightPoint);
    }
  }

  void halve(int plane, int y, uint8_t* __restrict out) {
    const size_t width = image_.width;
    const int16_t *above[kReach], *below[kReach];
    for (int i = 0; i < kReach; ++i)
      above[i] = chroma_row(plane, 2 * y - i), below[i] = chroma_row(plane, 2 * y + 1 + i);
    int16_t* const line = line_.data() + kReach - 1;
    filter_down(above, below, width, line);
    std::fill_n(line - (kReach - 1), kReach - 1, line[0]);
    std::fill_n(line + width, kReach + 1, line[width - 1]);
    for (ptrdiff_t x = 0; x < ptrdiff_t(width + 1) / 2; ++x) {
      int sum = 257 << (kWeightPoint + kPoint - 1);  // 128, and a half to round
#pragma GCC unroll 6
      for (int i = 0; i < kReach; ++i)
        sum += kWeights[i] * int16_t(line[2 * x - i] + line[2 * x + 1 + i]);
      out[x] = static_cast<uint8_t>(std::clamp(sum >> (kWeightPoint + kPoint), 0, 255));
    }
  }

  const Image image_;
  Bytes padded_;  // a row with four bytes for each pixel
  std::vector<int16_t> rows_, line_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
