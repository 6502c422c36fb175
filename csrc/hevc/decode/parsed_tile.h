// What parsing hands to reconstruction.
#pragma once

#include <memory>

#include "hevc/decode/slice.h"
#include "hevc/standard.h"

namespace filmstrip::hevc {

// A transform block, which is also what is predicted at once.
struct Block {
  uint16_t x, y;  // in its plane
  uint8_t log2_size, plane, mode;
  Scan scan;
};

inline Block make_block(int plane, int x, int y, int log2_size, int mode, Scan scan) {
  return {static_cast<uint16_t>(x),    static_cast<uint16_t>(y),   static_cast<uint8_t>(log2_size),
          static_cast<uint8_t>(plane), static_cast<uint8_t>(mode), scan};
}

// A coded 4x4 part of a block's coefficients.
struct SubBlock {
  uint16_t block;  // its index
  uint8_t x, y;    // in the block, in units of 4
};

// A sub-block's levels, in scan order. Magnitudes stop at kMaxLevel: scaling clips any larger one
// to the same coefficient.
struct alignas(32) Levels {
  int16_t at[16];
};
constexpr int kMaxLevel = INT16_MAX;

// Why a valid tile may give no pixels. No builder has written one like it.
inline constexpr char kSplitPrediction[] =
    "a tile splits the prediction of a coding unit larger than 8x8, which is not supported";

struct ParsedTile {
  // Entries after the last, which the fast forms may write or read but never use.
  static constexpr size_t kSpare = 16;

  // Makes room for the most that any bytes can give.
  void begin(Slice next) {
    slice = std::move(next);
    fault = nullptr;
    block_count = sub_block_count = 0;
    const size_t needed = slice.trees_wanted * (kBlock * kBlock * 3 / 2 / 16) + kSpare;
    if (needed <= capacity) return;
    blocks.reset(new Block[needed]);
    sub_blocks.reset(new SubBlock[needed]);
    levels.reset(new Levels[needed]);
    capacity = needed;
  }

  Slice slice;
  const char* fault = nullptr;  // if it is set, the rest means nothing
  size_t block_count = 0, sub_block_count = 0, capacity = 0;
  std::unique_ptr<Block[]> blocks;  // all in the order of coding
  std::unique_ptr<SubBlock[]> sub_blocks;
  std::unique_ptr<Levels[]> levels;  // of each sub-block
};

}  // namespace filmstrip::hevc
