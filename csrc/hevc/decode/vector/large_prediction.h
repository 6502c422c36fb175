// Predicts blocks of 8x8 and more (H.265, 8.4.4.2). The plain loops have fixed lengths, and are
// left to the compiler to vectorise.
#pragma once

#include <cstdlib>

#include "hevc/decode/vector/sites.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// A block as columns 8 pixels wide. So each row of a vector is a row of one such column.
template <int kSize>
struct alignas(64) Pixels {
  int16_t& at(int x, int y) { return columns[x / 8][y][x % 8]; }

  int16_t columns[kSize / 8][kSize][8];
};

template <int kLog2Size>
class LargePredictor {
  static constexpr int kSize = 1 << kLog2Size;

 public:
  FILMSTRIP_INLINE LargePredictor(const Block& block, const uint8_t* left, const uint8_t* above,
                                  uint32_t has, bool strong_smoothing)
      : mode_(block.mode), filters_edges_(block.plane == 0 && kSize < 32) {
    gather(left, above, has);
    if (block.plane == 0 && smooths_references(mode_, kSize)) smooth(strong_smoothing);
  }

  FILMSTRIP_INLINE void predict(Pixels<kSize>& pixels) {
    if (mode_ == kPlanar) return planar(pixels);
    return mode_ == kDc ? dc(pixels) : angular(pixels);
  }

 private:
  // Each side starts with the corner. Before that is room to project the other side on to, and
  // after it enough to load 16 bytes from anywhere.
  uint8_t* side(bool above) { return sides_[above] + kSize; }

  FILMSTRIP_INLINE void gather(const uint8_t* left, const uint8_t* above, uint32_t has) {
    const bool has_left = has & small::kHasLeft, has_above = has & small::kHasAbove;
    const uint8_t corner = *(!has_left ? above : has_above ? above - 1 : left);
    gather_side(side(false), corner, left, has_left, !(has & small::kLacksBelowLeft));
    gather_side(side(true), corner, above, has_above, has & small::kHasAboveRight);
  }

  FILMSTRIP_INLINE static void gather_side(uint8_t* __restrict to, uint8_t corner,
                                           const uint8_t* from, bool near, bool far) {
    to[0] = corner;
    const uint8_t last = near ? from[kSize - 1] : corner, near_mask = -near, far_mask = -far;
    for (int i = 0; i < kSize; ++i) to[1 + i] = (from[i] & near_mask) | (corner & ~near_mask);
    for (int i = kSize; i < 2 * kSize; ++i) to[1 + i] = (from[i] & far_mask) | (last & ~far_mask);
  }

  FILMSTRIP_INLINE void smooth(bool strong) {
    for (const uint8_t* line : {side(false), side(true)}) {
      strong = strong && kSize == 32 && std::abs(line[0] + line[2 * kSize] - 2 * line[kSize]) < 8;
    }
    const uint8_t corner = side(false)[0];
    const uint8_t new_corner =
        strong ? corner : (side(false)[1] + 2 * corner + side(true)[1] + 2) >> 2;
    for (uint8_t* line : {side(false), side(true)}) {
      const uint8_t end = line[2 * kSize];
      uint8_t smoothed[2 * kSize];
      if (strong) {
        for (int i = 0; i < 2 * kSize; ++i)
          smoothed[i] = ((63 - i) * corner + (i + 1) * end + 32) >> 6;
      } else {
        for (int i = 0; i < 2 * kSize; ++i)
          smoothed[i] = (line[i] + 2 * line[i + 1] + line[i + 2] + 2) >> 2;
      }
      std::memcpy(line + 1, smoothed, sizeof smoothed);
      line[0] = new_corner, line[2 * kSize] = end;
    }
  }

  FILMSTRIP_INLINE void planar(Pixels<kSize>& pixels) {
    const uint8_t *left = side(false) + 1, *above = side(true) + 1;
    const int16_t right = above[kSize], below = left[kSize];
    for (int16_t x0 = 0; x0 < kSize; x0 += 8) {
      const Words top = shuffle_bytes(repeat_row(above + x0), xs() | kZeroAbove);
      for (int16_t y0 = 0; y0 < kSize; y0 += kRows) {
        const Words beside = shuffle_bytes(repeat_row(left + y0), ys() | kZeroAbove);
        const Words sum = ((beside + top) << kLog2Size) + (xs() + x0 + 1) * (right - beside) +
                          (ys() + y0 + 1) * (below - top);
        store(&pixels.at(x0, y0), (sum + int16_t{kSize}) >> (kLog2Size + 1));
      }
    }
  }

  FILMSTRIP_INLINE void dc(Pixels<kSize>& pixels) {
    const uint8_t *left = side(false) + 1, *above = side(true) + 1;
    int sum = kSize;
    for (int i = 0; i < kSize; ++i) sum += left[i] + above[i];
    const auto mean = static_cast<int16_t>(sum >> (kLog2Size + 1));
    for (int x0 = 0; x0 < kSize; x0 += 8) {
      for (int y0 = 0; y0 < kSize; y0 += kRows) store(&pixels.at(x0, y0), Words{} + mean);
    }
    if (!filters_edges_) return;
    for (int x = 0; x < kSize; ++x) pixels.at(x, 0) = (above[x] + 3 * mean + 2) >> 2;
    for (int y = 1; y < kSize; ++y) pixels.at(0, y) = (left[y] + 3 * mean + 2) >> 2;
    pixels.at(0, 0) = (left[0] + 2 * mean + above[0] + 2) >> 2;
  }

  // A pixel's place among the references is linear in x and y, and those of an 8x8 square lie
  // within 16 of them. So one shuffle serves either direction, and nothing is transposed.
  FILMSTRIP_INLINE void angular(Pixels<kSize>& pixels) {
    const bool from_above = mode_ >= kFromCorner;
    const int16_t angle = kAngles[mode_];
    uint8_t *const main = side(from_above), *const other = side(!from_above);
    if (angle < 0) {
      const int step = -kInverseAngles[mode_];
      for (int i = 1; i < kSize; ++i) main[-i] = other[std::min((i * step + 128) >> 8, kSize)];
    }

    const int16_t x_step = from_above ? 32 : angle, y_step = from_above ? angle : 32;
    const Words steps = xs() * x_step + ys() * y_step;
    for (int x0 = 0; x0 < kSize; x0 += 8) {
      for (int y0 = 0; y0 < kSize; y0 += 8) {
        const int start = angle + x0 * x_step + y0 * y_step;  // in 32nds, from main[1]
        const int first = (start + 7 * std::min<int>(angle, 0)) >> 5;
        const Words window = repeat_row(main + 1 + first);
        for (int y = 0; y < 8; y += kRows) {
          const Words places = steps + static_cast<int16_t>(start - 32 * first + y * y_step);
          const Words pairs = shuffle_bytes(window, (places >> 5) * 0x0101 + 0x0100);
          store(&pixels.at(x0, y0 + y), (dot_bytes(pairs, (places & 31) * 255 + 32) + 16) >> 5);
        }
      }
    }

    if (angle != 0 || !filters_edges_) return;
    for (int i = 0; i < kSize; ++i) {
      (from_above ? pixels.at(0, i) : pixels.at(i, 0)) =
          std::clamp(main[1] + ((other[1 + i] - main[0]) >> 1), 0, 255);
    }
  }

  // Each word's column and row in its vector.
  static constexpr int16_t kCounting[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
                                            11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
                                            22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
  FILMSTRIP_INLINE static Words xs() { return load<Words>(kCounting) & 7; }
  FILMSTRIP_INLINE static Words ys() { return load<Words>(kCounting) >> 3; }
  static constexpr int16_t kZeroAbove = INT16_MIN;  // makes a byte's index widen it to a word

  const int mode_;
  const bool filters_edges_;
  uint8_t sides_[2][3 * kSize + 16] = {};
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
