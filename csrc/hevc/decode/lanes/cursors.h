// Takes each lane through its run, from one coded sub-block to the next.
#pragma once

#include "hevc/decode/lanes/cabac.h"
#include "hevc/decode/scalar/headers.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// The horizontal scan of 2x2 sub-blocks is the diagonal one, transposed, and the vertical scan is
// the diagonal one itself. So all are walked diagonally, with `x` and `y` swapped if horizontal.
struct Cursors {
  static constexpr uint32_t kNotLast = 16, kUnread = 17;

  // An implicit one would not be compiled for the target.
  Cursors() {}

  FILMSTRIP_INLINE void start(int lane, const Run& run, const ParsedTile& tile) {
    block[lane] = run.block;
    small[lane] = run.small;
    if (!run.has_large) return;
    const Block& large = tile.blocks[run.block];
    const bool swapped = large.scan == kHorizontal;
    kind[lane] = large.scan | (large.plane > 0) << Run::kChromaBit;
    edge[lane] = (1 << (large.log2_size - 2)) - 1;
    x[lane] = (swapped ? run.last_y : run.last_x) / 4;
    y[lane] = (swapped ? run.last_x : run.last_y) / 4;
    last[lane] = kScanOrders[2][large.scan].index[run.last_y % 4][run.last_x % 4];
    coded[lane] = 0;
  }

  // Moves on, reading cbf_luma and coded_sub_block_flag. Gives the lanes that are then at a coded
  // sub-block. Others sit this round out, since a long search would hold up the rest.
  FILMSTRIP_INLINE WideMask seek(LaneCabac& cabac, ContextMemory& memory) {
    constexpr int kTries = 2;
    Wide sub_block_flags = load_wide(memory.groups[kCodedSubBlock]);
    Wide block_flags = load_wide(memory.groups[kCbfLuma]);
    WideMask found = less(last, kNotLast);
#pragma GCC unroll 1
    for (int i = 0; i < kTries; ++i) {
      const WideMask in_large = nonzero(x | y) - found,
                     in_small = nonzero(small) - found - in_large;
      step_in_large_block(in_large);
      take_small_block(in_small);
      const WideMask flagged = (in_large & nonzero(x | y)) | (in_small - chroma());
      const Wide place = select(in_small, 32 + (edge << 3),
                                add_where(nonzero(coded & own_bits()), where(chroma(), 16), 8));
      const WideMask empty = flagged - cabac.decision(flagged, sub_block_flags, block_flags, place);
      coded ^= where(empty, coded & own_bits());
      found = found | ((in_large | in_small) - empty);
    }
    store(memory.groups[kCodedSubBlock], sub_block_flags);
    store(memory.groups[kCbfLuma], block_flags);
    return found;
  }

  // Ends a round. Gives a bit for each lane whose run is over.
  FILMSTRIP_INLINE uint32_t leave(WideMask found) {
    coded |= where(found, own_bits());
    last = wide(kNotLast);
    return bits_of(equal(x | y | small, 0));
  }

  FILMSTRIP_INLINE WideMask chroma() const { return has_bit(kind, Run::kChromaBit); }
  FILMSTRIP_INLINE Wide scan() const { return kind & 3; }
  // Bit 0 for the sub-block at x + 1, and bit 1 for that at y + 1.
  FILMSTRIP_INLINE Wide coded_neighbours() const {
    return (shift_right(coded, y) & 1) | (shift_right(coded, x + 7) & 2);
  }
  // The bytes of a SubBlock.
  FILMSTRIP_INLINE Wide sub_block() const {
    return block | select(equal(scan(), kHorizontal), y | x << 8, x | y << 8) << 16;
  }

  Wide block{};
  Wide kind{};  // the block's scan and whether it is chroma, as in a run's entry
  Wide edge{};  // the largest that x and y can be: 0 in a 4x4 block
  Wide x{}, y{};
  Wide last = Wide{} + kNotLast;  // in a block's last sub-block, the last position
  Wide coded{};  // whether the latest sub-block of each row, then of each column, was coded
  Wide small{};  // the run's entries that are still to come

 private:
  FILMSTRIP_INLINE Wide own_bits() const {
    return shift_left(wide(1), y) | shift_left(wide(256), x);
  }

  FILMSTRIP_INLINE void step_in_large_block(WideMask lanes) {
    const WideMask at_end = lanes & (equal(x, 0) | equal(y, edge));
    const Wide diagonal = add_where(at_end, x + y, -1);
    x = select(at_end, min(diagonal, edge), add_where(lanes, x, -1));
    y = diagonal - x;
  }

  FILMSTRIP_INLINE void take_small_block(WideMask lanes) {
    const Wide step = small >> Run::kStepBit & 3;
    const WideMask eight = equal(step, Run::kEight);
    block = add_where(lanes, block, select(eight, wide(1), step));
    kind = select(lanes, small, kind);
    edge = select(lanes, where(eight, 1), edge);
    last = select(lanes, wide(kUnread), last);
    coded = select(lanes, wide(0), coded);
    small = select(lanes, small >> Run::kEntryBits, small);
  }
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
