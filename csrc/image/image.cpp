#include "image/image.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/span.h"

namespace filmstrip {
namespace {

// From the centre outwards, in 128ths. With values centred on zero, their sum fits 16 bits.
constexpr int kReach = 6;
constexpr int16_t kWeights[kReach] = {57, 17, -9, -4, 2, 1};

using Taps = std::array<const uint8_t*, 2 * kReach>;

// Filters `count` bytes at once. The compiler makes vectors of it.
void blend(const Taps taps, size_t count, uint8_t* __restrict to) {
  for (size_t i = 0; i < count; ++i) {
    int16_t sum = 64 - 128 * 128;
    for (int k = 0; k < kReach; ++k) {
      sum += kWeights[k] * (taps[kReach - 1 - k][i] + taps[kReach + k][i]);
    }
    const int16_t value = (sum >> 7) + 128;
    to[i] = std::min<int16_t>(std::max<int16_t>(value, 0), 255);
  }
}

// With a row's even and odd pixels apart, each tap across is a run of bytes too.
template <size_t kPixelBytes>
void halve_as(const Image& image, uint8_t* to) {
  const int width = halved(image.width), pairs = width + kReach;
  Bytes padded(2 * pairs * kPixelBytes), sides[] = {padded, padded};
  uint8_t* const row = padded.data() + kReach * kPixelBytes;
  Taps down, across;
  for (int k = 0; k < 2 * kReach; ++k) {
    across[k] = sides[(k + 1) % 2].data() + (k + 1) / 2 * kPixelBytes;
  }
  for (int y = 0; y < halved(image.height); ++y, to += width * kPixelBytes) {
    for (int k = 0; k < 2 * kReach; ++k) {
      down[k] = image.at(0, std::clamp(2 * y + 1 - kReach + k, 0, image.height - 1));
    }
    blend(down, image.row_bytes(), row);
    for (int x = -kReach; x < 0; ++x) std::copy_n(row, kPixelBytes, row + x * int{kPixelBytes});
    for (int x = image.width; x < 2 * pairs - kReach; ++x) {
      std::copy_n(row + image.row_bytes() - kPixelBytes, kPixelBytes, row + x * kPixelBytes);
    }
    uint8_t *even = sides[0].data(), *odd = sides[1].data();
    const uint8_t* from = padded.data();
    for (int x = 0; x < pairs; ++x, from += 2 * kPixelBytes) {
      std::memcpy(even + x * kPixelBytes, from, kPixelBytes);
      std::memcpy(odd + x * kPixelBytes, from + kPixelBytes, kPixelBytes);
    }
    blend(across, width * kPixelBytes, to);
  }
}

}  // namespace

void halve(const Image& image, uint8_t* to) {
  return image.pixel_bytes == 3 ? halve_as<3>(image, to) : halve_as<4>(image, to);
}

}  // namespace filmstrip
