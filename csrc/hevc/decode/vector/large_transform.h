// The inverse transform of blocks of 8x8 and more (H.265, 8.6.4.2), as two products of matrices.
// The first visits only the coded sub-blocks, and the second only the columns up to the last one.
#pragma once

#include "hevc/decode/vector/large_prediction.h"
#include "hevc/decode/vector/scaling.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// By each two frequencies, and then by sample.
template <int kSize>
struct alignas(64) CosinePairs {
  constexpr CosinePairs() {
    for (int k = 0; k < kSize; ++k) {
      for (int i = 0; i < kSize; ++i) {
        once[k / 2][i][k % 2] = static_cast<int16_t>(cosine_basis(kSize, k, i));
        for (auto& pair : four_times[k / 2][i]) pair[k % 2] = once[k / 2][i][k % 2];
      }
    }
  }

  int16_t four_times[kSize / 2][kSize][4][2] = {}, once[kSize / 2][kSize][2] = {};
};
template <int kSize>
inline constexpr CosinePairs<kSize> kCosinePairs;

template <int kLog2Size>
FILMSTRIP_INLINE void add_residual(Pixels<1 << kLog2Size>& pixels, Span<SubBlock> sub_blocks,
                                   const Levels* levels, Scan scan, int scale) {
  constexpr int kSize = 1 << kLog2Size, kVectors = kSize / kRows;
  const CosinePairs<kSize>& cosines = kCosinePairs<kSize>;
  int width = 2;  // in sub-blocks
  if (kSize > 8) {
    for (const SubBlock& sub_block : sub_blocks) width = std::max(width, sub_block.x + 1);
  }

  // Each row of a vector is a row of four columns.
  Ints columns[kSize / 4][kVectors];
  for (int x = 0; x < width; ++x) {
    for (Ints& sums : columns[x]) sums = Ints{} + 64;
  }
  for (const SubBlock& sub_block : sub_blocks) {
    int16_t pairs[2][8];
    store(pairs, coefficients<kLog2Size>(*levels++, scan, scale));
    const Words upper = repeat_row(pairs[0]), lower = repeat_row(pairs[1]);
    const auto* basis = &cosines.four_times[2 * sub_block.y];
    for (int i = 0; i < kVectors; ++i) {
      columns[sub_block.x][i] += dot_words(upper, load<Words>(basis[0][i * kRows])) +
                                 dot_words(lower, load<Words>(basis[1][i * kRows]));
    }
  }

  for (int i = 0; i < kVectors; ++i) {
    Ints sums[kSize / 4];
    for (Ints& sum : sums) sum = Ints{} + 2048;
    for (int x = 0; x < width; ++x) {
      const Words four = pack_words(columns[x][i] >> 7, Ints{});
      const Words first = repeat_lane<0>(four), second = repeat_lane<1>(four);
#pragma GCC unroll 8
      for (int j = 0; j < kSize / 4; ++j) {
        sums[j] += dot_words(first, repeat_row(cosines.once[2 * x][4 * j])) +
                   dot_words(second, repeat_row(cosines.once[2 * x + 1][4 * j]));
      }
    }
#pragma GCC unroll 4
    for (int j = 0; j < kSize / 8; ++j) {
      int16_t* const rows = &pixels.at(8 * j, i * kRows);
      store(rows,
            add_clipped(load<Words>(rows), pack_words(sums[2 * j] >> 12, sums[2 * j + 1] >> 12)));
    }
  }
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
