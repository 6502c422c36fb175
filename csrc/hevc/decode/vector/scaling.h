// Turns a sub-block's levels into coefficients (H.265, 8.6.3), laid out for the transform.
#pragma once

#include "hevc/decode/parsed_tile.h"
#include "simd/sixteen.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

using namespace simd::FILMSTRIP_TARGET;

// For each scan, the bytes to pick from each half of the levels.
struct alignas(32) ScanShuffles {
  constexpr ScanShuffles() {
    for (int scan = 0; scan < 3; ++scan) {
      for (int byte = 0; byte < 32; ++byte) {
        const int word = byte / 2,
                  n = kScanOrders[2][scan].index[word / 8 * 2 + word % 2][word / 2 % 4];
        at[scan][n / 8][byte] = static_cast<int8_t>(n % 8 * 2 + byte % 2);
        at[scan][1 - n / 8][byte] = -1;
      }
    }
  }
  int8_t at[3][2][32] = {};
};
inline constexpr ScanShuffles kScanShuffles;

// The lower half has rows 0 and 1, as a pair for each column. The upper half has rows 2 and 3.
template <int kLog2Size>
FILMSTRIP_INLINE Sixteen coefficients(const Levels& levels, Scan scan, int scale) {
  const auto& shuffles = kScanShuffles.at[scan];
  const Sixteen placed = shuffle_bytes(twice(load<Row>(levels.at)), load_sixteen(shuffles[0])) |
                         shuffle_bytes(twice(load<Row>(levels.at + 8)), load_sixteen(shuffles[1]));
  // Each level is paired with the rounding term, which is multiplied by 1.
  const Sixteen rounding = Sixteen{} + int16_t{1 << (kLog2Size - 2)};
  const Sixteen factors = repeat_int(1 << 16 | scale);
  return pack_words(dot_words(interleave_low(placed, rounding), factors) >> (kLog2Size - 1),
                    dot_words(interleave_high(placed, rounding), factors) >> (kLog2Size - 1));
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
