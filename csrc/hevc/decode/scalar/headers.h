// Parses a tile up to its next coefficients: coding trees, coding units and prediction modes
// (H.265, 7.3.8.1 to 7.3.8.8). It lists the blocks, and leaves the coefficients to its caller.
#pragma once

#include "hevc/decode/parsed_tile.h"
#include "hevc/decode/scalar/cabac.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// What is coded between two headers: perhaps a large block, from just after its last position; and
// then up to six small blocks, of which luma's each start with their cbf_luma. Blocks of 4x4 are
// small, and in the lanes so is luma's of 8x8.
struct Run {
  // A small block's entry: its scan, whether it is chroma, and its index less the previous block's.
  // A step of kEight stands for 1, to a block of 8x8.
  static constexpr int kChromaBit = 2, kStepBit = 3, kEntryBits = 5, kEight = 3;

  uint32_t block;  // the large block's index, or the one that the first step starts from
  bool has_large;
  uint32_t last_x, last_y;
  uint32_t small;  // entries, from the lowest bits up
};

struct CandidateModes {
  struct Entry {
    uint8_t listed[4], sorted[4];
  };

  constexpr CandidateModes() {
    for (int left = 0; left < kModes; ++left) {
      scans[left] = scan_of_mode(left);
      for (int above = 0; above < kModes; ++above) {
        const auto modes = candidate_modes(left, above);
        for (int i = 0; i < 3; ++i) {
          const int rank = (modes[0] < modes[i]) + (modes[1] < modes[i]) + (modes[2] < modes[i]);
          at[left][above].listed[i] = at[left][above].sorted[rank] = static_cast<uint8_t>(modes[i]);
        }
      }
    }
  }

  Entry at[kModes][kModes] = {};
  Scan scans[kModes] = {};
};
inline constexpr CandidateModes kCandidateModes;

class HeaderParser {
 public:
  void begin(ParsedTile& tile) {
    *this = {};
    tile_ = &tile;
    log2_smallest_ = tile.slice.format->coding().log2_smallest_unit;
  }

  // Returns false when all that is wanted of the tile is parsed, or it has a fault.
  FILMSTRIP_INLINE bool next_run(Cabac& cabac, Contexts contexts, bool for_lanes, Run& run) {
    run.small = 0;
    while (large_left_ == 0 && run.small == 0) {
      if (cell_ == kCells && !next_tree(cabac)) return false;
      if (!coding_unit(cabac, contexts, for_lanes, run)) return false;
    }
    run.has_large = large_left_ != 0;
    if (run.has_large) {
      run.block = static_cast<uint32_t>(tile_->block_count - 3 + __builtin_ctz(large_left_));
      large_left_ &= large_left_ - 1;
      last_position(cabac, contexts, run);
    }
    return true;
  }

 private:
  static constexpr unsigned kCells = 16;  // of 8x8, in a coding tree block

  // A byte for each four pixels along a coding tree block's side.
  class Edge {
   public:
    constexpr Edge(uint8_t value = UINT8_MAX) : bytes_(value * kOnes) {}
    FILMSTRIP_INLINE unsigned at(unsigned pixel) const { return bytes_ >> 2 * pixel & 255; }
    FILMSTRIP_INLINE void fill(unsigned pixel, int log2_size, unsigned value) {
      const uint64_t mask = UINT64_MAX >> (64 - (2 << log2_size)) << 2 * pixel;
      bytes_ ^= (bytes_ ^ value * kOnes) & mask;
    }

   private:
    static constexpr uint64_t kOnes = UINT64_MAX / 255;
    uint64_t bytes_;
  };

  FILMSTRIP_INLINE bool next_tree(Cabac& cabac) {
    const Slice& slice = tile_->slice;
    ++trees_done_;
    if (cabac.terminate() != (trees_done_ == slice.tree_count()) || cabac.overran()) {
      tile_->fault = kInvalidTile;
      return false;
    }
    cell_ = 0;
    above_modes_ = kDc;
    tree_x_ += kBlock;
    if (tree_x_ == slice.format->width()) {
      tree_x_ = 0, tree_y_ += kBlock;
      left_modes_ = kDc, left_sizes_ = {};
    }
    return trees_done_ < slice.trees_wanted;
  }

  // The splits that lead to the next coding unit, and its header.
  FILMSTRIP_INLINE bool coding_unit(Cabac& cabac, Contexts contexts, bool for_lanes, Run& run) {
    const unsigned x = (cell_ & 1) << 3 | (cell_ & 4) << 2, y = (cell_ & 2) << 2 | (cell_ & 8) << 1;
    Edge& above_sizes = above_sizes_[tree_x_ / kBlock];
    unsigned log2_size = 3 + __builtin_ctz(cell_ | kCells) / 2;
    for (; log2_size > log2_smallest_; --log2_size) {
      const int smaller = (left_sizes_.at(y) < log2_size) + (above_sizes.at(x) < log2_size);
      if (!cabac.decision(contexts.group(kSplitCu)[smaller])) break;
    }
    left_sizes_.fill(y, log2_size, log2_size);
    above_sizes.fill(x, log2_size, log2_size);
    cell_ += 1 << 2 * (log2_size - 3);

    if (log2_size > log2_smallest_ || cabac.decision(contexts.at(kUnitFlags, kPartMode))) {
      predictions<1>(cabac, contexts, x, y, log2_size, for_lanes, run);
    } else if (log2_size == 3) {
      predictions<4>(cabac, contexts, x, y, log2_size, for_lanes, run);
    } else {
      tile_->fault = cabac.overran() ? kInvalidTile : kSplitPrediction;
      return false;
    }
    return true;
  }

  // The rest of a coding unit's header, if its luma is predicted in `kParts`.
  template <int kParts>
  FILMSTRIP_INLINE void predictions(Cabac& cabac, Contexts contexts, unsigned x, unsigned y,
                                    int log2_size, bool for_lanes, Run& run) {
    Context* const flags = contexts.group(kUnitFlags);
    const int log2_part = kParts == 1 ? log2_size : 2;
    const auto first = static_cast<uint32_t>(tile_->block_count);
    Block* const blocks = &tile_->blocks[first];
    tile_->block_count += kParts + 2;

    uint32_t listed[kParts], small = 0;
    for (uint32_t& flag : listed) flag = cabac.decision(flags[kPrevIntraLumaPred]);
    Edge left = left_modes_, above = above_modes_;
    BypassBins bins = cabac.bypass(5 * kParts);
#pragma GCC unroll 4
    for (int i = 0; i < kParts; ++i) {
      const unsigned part_x = x + i % 2 * 4, part_y = y + i / 2 * 4;
      const unsigned mode = luma_mode(bins, listed[i], left.at(part_y), above.at(part_x));
      left.fill(part_y, log2_part, mode);
      above.fill(part_x, log2_part, mode);
      const Scan scan = log2_part <= 3 ? kCandidateModes.scans[mode] : kDiagonal;
      blocks[i] = make_block(0, tree_x_ + part_x, tree_y_ + part_y, log2_part, mode, scan);
      small |= (scan | 1 << Run::kStepBit) << i * Run::kEntryBits;
    }
    cabac.consume(bins);
    left_modes_ = left, above_modes_ = above;

    const unsigned mode = chroma_mode(cabac, flags[kIntraChromaPredMode], blocks[0].mode);
    const Scan scan = log2_size == 3 ? kCandidateModes.scans[mode] : kDiagonal;
    for (int plane = 1; plane < 3; ++plane) {
      blocks[kParts - 1 + plane] =
          make_block(plane, (tree_x_ + x) / 2, (tree_y_ + y) / 2, log2_size - 1, mode, scan);
    }
    const uint32_t cb = cabac.decision(flags[kCbfChroma]), cr = cabac.decision(flags[kCbfChroma]);
    const uint32_t entry = scan | 1 << Run::kChromaBit;
    const uint32_t chroma = cb * (entry | 1 << Run::kStepBit) |
                            cr * (entry | (2 - cb) << Run::kStepBit) << cb * Run::kEntryBits;
    if (kParts == 4 || (for_lanes && log2_size == 3)) {
      if (kParts == 1) small |= Run::kEight << Run::kStepBit;
      run.block = first - 1;
      run.small = small | chroma << kParts * Run::kEntryBits;
    } else {
      run.block = first;
      run.small = log2_size == 3 ? chroma : 0;
      large_left_ =
          cabac.decision(contexts.at(kCbfLuma, 1)) | (log2_size == 3 ? 0 : cb << 1 | cr << 2);
    }
  }

  // mpm_idx or rem_intra_luma_pred_mode. Both are worked out, since a branch would be a guess.
  FILMSTRIP_INLINE static unsigned luma_mode(BypassBins& bins, uint32_t listed, unsigned left,
                                             unsigned above) {
    const CandidateModes::Entry& candidates = kCandidateModes.at[left][above];
    const auto five = static_cast<unsigned>(bins.peek() >> 59);
    const unsigned first = five >> 4, if_listed = candidates.listed[first + (first & five >> 3)];
    unsigned otherwise = five;
    for (int i = 0; i < 3; ++i) otherwise += otherwise >= candidates.sorted[i];
    bins.used += 5 - (-listed & (4 - first));
    return otherwise ^ (-listed & (otherwise ^ if_listed));
  }

  FILMSTRIP_INLINE static unsigned chroma_mode(Cabac& cabac, Context& context, unsigned luma) {
    const uint32_t own = cabac.decision(context);
    BypassBins bins = cabac.bypass(2);
    const unsigned listed = kChromaModes[bins.take(2 * own)];
    cabac.consume(bins);
    const unsigned mode = listed == luma ? unsigned{kFromAboveRight} : listed;
    return luma ^ (-own & (luma ^ mode));
  }

  // 7.3.8.11 and 9.3.4.2.3, for large blocks.
  FILMSTRIP_INLINE void last_position(Cabac& cabac, Contexts contexts, Run& run) const {
    const Block& block = tile_->blocks[run.block];
    const unsigned log2 = block.log2_size;
    const unsigned offset = block.plane ? 4 : 8 + 3 * (log2 - 3) + (log2 - 1) / 4;
    const unsigned shift = block.plane ? log2 - 2 : 1;
    unsigned last[2] = {};
#pragma GCC unroll 2
    for (int axis = 0; axis < 2; ++axis) {
      unsigned& prefix = last[axis];
      while (prefix < 2 * log2 - 1 &&
             cabac.decision(contexts.at(axis ? kLastY : kLastX, offset + (prefix >> shift)))) {
        ++prefix;
      }
    }
    BypassBins bins = cabac.bypass(6);
    for (unsigned& position : last) {
      const unsigned suffix_bits = std::max(position / 2, 1u) - 1;
      position = ((position - 2 * suffix_bits) << suffix_bits) + bins.take(suffix_bits);
    }
    cabac.consume(bins);
    const bool swapped = block.scan == kVertical;
    run.last_x = last[swapped], run.last_y = last[!swapped];
  }

  ParsedTile* tile_ = nullptr;
  unsigned log2_smallest_ = 0;
  int trees_done_ = 0, tree_x_ = 0, tree_y_ = 0;
  unsigned cell_ = 0;  // where the next coding unit starts, in the order of coding
  // A bit for each of the latest unit's three blocks that is large, coded and still to come.
  unsigned large_left_ = 0;
  Edge left_modes_ = kDc, above_modes_ = kDc;
  Edge left_sizes_, above_sizes_[kMaxTileSide / kBlock];  // the log2 of coding units' sides
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
