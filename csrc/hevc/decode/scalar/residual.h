// Parses one tile's coefficients (H.265, 7.3.8.11). Flags go into masks, not into branches.
#pragma once

#include "hevc/decode/scalar/headers.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

struct SigOffsets {
  constexpr SigOffsets() {
    for (const Scan scan : {kDiagonal, kHorizontal, kVertical}) {
      for (int pattern = 0; pattern < kPatterns; ++pattern) {
        for (int n = 0; n < 16; ++n) {
          at[scan][pattern][n] =
              static_cast<uint8_t>(Contexts::offset(sig_context(scan, pattern, n)));
        }
      }
    }
  }
  uint8_t at[3][kPatterns][16] = {};
};
inline constexpr SigOffsets kSigOffsets;

class ResidualParser {
 public:
  FILMSTRIP_INLINE ResidualParser(Cabac& cabac, Contexts contexts, ParsedTile& tile)
      : cabac_(cabac),
        contexts_(contexts),
        tile_(tile),
        hides_signs_(tile.slice.format->coding().hides_signs) {}

  FILMSTRIP_INLINE void parse(const Run& run) {
    if (run.has_large) large_block(run);
    uint32_t index = run.block;
    for (uint32_t entry = run.small; entry != 0; entry >>= Run::kEntryBits) {
      index += entry >> Run::kStepBit & 3;
      const bool chroma = entry >> Run::kChromaBit & 1;
      if (chroma || cabac_.decision(contexts_.at(kCbfLuma, 0)))
        small_block(index, chroma, Scan(entry & 3));
    }
  }

 private:
  FILMSTRIP_INLINE void small_block(uint32_t index, bool chroma, Scan scan) {
    int x = 0, y = 0;
    while (x < 3 && cabac_.decision(contexts_.group(kLastX + chroma)[x])) ++x;
    while (y < 3 && cabac_.decision(contexts_.group(kLastY + chroma)[y])) ++y;
    // The vertical scan's coordinates come swapped, which makes it the horizontal one.
    const int last = kScanOrders[2][scan != kDiagonal].index[y][x];
    uint32_t significant = 1 << last | flags_below(last, sig_group(2, chroma, scan),
                                                   kSigOffsets.at[scan][kSmallPattern]);
    if (last > 0) significant |= cabac_.decision(contexts_.group(kSigDc)[chroma]);
    levels({static_cast<uint16_t>(index), 0, 0}, significant, 4 * chroma);
  }

  FILMSTRIP_INLINE void large_block(const Run& run) {
    const Block block = tile_.blocks[run.block];
    const bool chroma = block.plane > 0;
    const ScanOrder& order = kScanOrders[block.log2_size - 2][block.scan];
    const int last_sub_block = order.index[run.last_y / 4][run.last_x / 4];
    uint32_t rows = 0, columns = 0;  // whether the latest sub-block in each was coded
    bool had_greater1 = false;
    for (int i = last_sub_block; i >= 0; --i) {
      const auto [x, y] = order.cell[i];
      const uint32_t neighbours = (rows >> y & 1) | (columns >> x & 1) << 1;
      const bool flagged = i < last_sub_block && i > 0;
      if (flagged &&
          !cabac_.decision(contexts_.group(kCodedSubBlock)[2 * chroma + (neighbours > 0)])) {
        rows &= ~(1 << y), columns &= ~(1 << x);
        continue;
      }
      rows |= 1 << y, columns |= 1 << x;

      const bool later_luma = !chroma && i > 0;
      const int group = sig_group(block.log2_size, chroma, block.scan) + later_luma;
      const uint8_t* offsets = kSigOffsets.at[block.scan][neighbours];
      const int last = i < last_sub_block
                           ? 16
                           : kScanOrders[2][block.scan].index[run.last_y % 4][run.last_x % 4];
      uint32_t significant = (1 << last & 0xffff) | flags_below(last, group, offsets);
      if (flagged && significant == 0) {
        significant = 1;
      } else if (last > 0) {
        significant |= cabac_.decision(i > 0 ? contexts_.group(group)[offsets[0]]
                                             : contexts_.group(kSigDc)[chroma]);
      }
      had_greater1 = levels({static_cast<uint16_t>(run.block), x, y}, significant,
                            4 * chroma + 2 * later_luma + had_greater1);
    }
  }

  // The sig_coeff_flags of the positions between `last` and 0, each in its bit.
  FILMSTRIP_INLINE uint32_t flags_below(int last, int group, const uint8_t* offsets) {
    Context* const contexts = contexts_.group(group);
    uint32_t flags = 0;
    for (int n = last - 1; n > 0; --n) flags = 2 * flags + cabac_.decision(contexts[offsets[n]]);
    return 2 * flags;
  }

  // Appends a sub-block. Returns whether any level was flagged as greater than 1.
  FILMSTRIP_INLINE bool levels(SubBlock sub_block, uint32_t significant, int set) {
    Levels& levels = tile_.levels[tile_.sub_block_count] = {};
    tile_.sub_blocks[tile_.sub_block_count++] = sub_block;
    if (significant == 0) return false;

    // From here on, bit k of a mask is about the k-th coefficient in the order of coding.
    const int count = __builtin_popcount(significant);
    uint32_t greater1 = 0, greater2 = 0;
    for (int k = 0, context = 1; k < std::min(count, 8); ++k) {
      const uint32_t flag = cabac_.decision(contexts_.group(kGreater1 + set)[context]);
      greater1 |= flag << k;
      context = 0x3320 >> 4 * context & 3 & (flag - 1);
    }
    const uint32_t first = greater1 & -greater1;
    if (first) greater2 = first * cabac_.decision(contexts_.at(kGreater2, set));
    const uint32_t escapes = (greater1 ^ first) | greater2 | (((1 << count) - 1) & ~255);

    const int lowest = __builtin_ctz(significant);
    const bool hidden = hides_signs_ & (significant >> lowest > 15);
    BypassBins bins = cabac_.bypass(16);
    uint32_t signs = bins.take(count - hidden) << hidden;
    uint32_t remainders[16] = {}, sum = count + __builtin_popcount(greater1) + (greater2 != 0);
    for (uint32_t left = escapes, rice = 0; left != 0; left &= left - 1) {
      const int k = __builtin_ctz(left);
      sum += remainders[k] = cabac_.remainder(bins, rice);
      rice +=
          (1 + (greater1 >> k & 1) + (greater2 >> k & 1) + remainders[k] > 3u << rice) & (rice < 4);
    }
    cabac_.consume(bins);

    signs |= hidden & sum;
    for (int k = count - 1; k >= 0; --k, significant &= significant - 1, signs >>= 1) {
      const int magnitude =
          std::min<int>(1 + (greater1 >> k & 1) + (greater2 >> k & 1) + remainders[k], kMaxLevel);
      const int negative = signs & 1;
      levels.at[__builtin_ctz(significant)] =
          static_cast<int16_t>((magnitude ^ -negative) + negative);
    }
    return first != 0;
  }

  Cabac& cabac_;
  const Contexts contexts_;
  ParsedTile& tile_;
  const bool hides_signs_;
};

// Parses what is left of a tile, from between two runs.
inline void parse_rest(ParsedTile& tile, HeaderParser& headers, Contexts contexts,
                       CabacState state) {
  Cabac cabac(tile.slice, state);
  ResidualParser residuals(cabac, contexts, tile);
  for (Run run{}; headers.next_run(cabac, contexts, false, run);) residuals.parse(run);
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
