#include "image/image.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/span.h"

namespace filmstrip {
namespace {

// The filter's weights, in 128ths from the centre outwards, are 57, 17, -9, -4, 2 and 1. Clipping
// its overshoot would darken a page of text. So it is applied as the mean of each two pixels, plus
// flows of brightness between neighbouring results, and it is the flows that are clipped.
constexpr int kReach = 6;
constexpr int16_t kFlowWeights[kReach - 1] = {14, -7, -3, 2, 1};

using Taps = std::array<const uint8_t*, 2 * kReach>;

// What the pair that starts at tap `kEdge` gives to the pair before it, in 128ths. Each has two
// neighbours, so a flow may use half of the room that they have.
template <int kEdge>
inline int16_t flow(const Taps& taps, size_t i) {
  int16_t sum = 0;
  for (int k = 0; k < kReach - 1; ++k) {
    sum += kFlowWeights[k] * (taps[kEdge + k][i] - taps[kEdge - 1 - k][i]);
  }
  const int16_t before = taps[kEdge - 2][i] + taps[kEdge - 1][i];
  const int16_t after = taps[kEdge][i] + taps[kEdge + 1][i];
  const int16_t most = 32 * std::min<int16_t>(510 - before, after);
  const int16_t least = -32 * std::min<int16_t>(before, 510 - after);
  return std::min(std::max(sum, least), most);
}

// Filters `count` bytes at once. The compiler makes vectors of it.
void blend(const Taps taps, size_t count, uint8_t* __restrict to) {
  for (size_t i = 0; i < count; ++i) {
    const int16_t sum = 64 * (taps[kReach - 1][i] + taps[kReach][i] + 1) +
                        flow<kReach + 1>(taps, i) - flow<kReach - 1>(taps, i);
    to[i] = sum >> 7;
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
