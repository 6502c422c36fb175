// The numbers that steer the search. Changing any of them changes the encoder's output.
#pragma once

#include <cstdint>

namespace filmstrip::hevc {

// How much is tried at one size of block.
struct Breadth {
  // Every so many directions are measured by SATD. With 0, none is, and the measures of the
  // block's quarters stand in.
  int direction_step;
  // The modes that measure best are transformed and quantised. With 0, this size is not tried.
  int luma_modes, chroma_modes;
};
constexpr int kMostModes = 8;

struct Effort {
  const char* name;
  Breadth by_size[4];  // of luma, from 4x4 up
};
inline constexpr Effort kEfforts[] = {
    {"normal", {{1, 4, 0}, {1, 3, 2}, {0, 2, 1}, {0, 1, 1}}},
    {"fast", {{2, 1, 0}, {0, 1, 1}, {0, 1, 1}, {0, 0, 0}}},
};

// What a block's levels cost, in sixteenths of a bit, and how its coefficients are rounded, in
// 64ths of a step.
struct LevelPrices {
  uint8_t level[16];  // by magnitude, up to 15
  int large_level;    // for each two more
  int position;       // for each coefficient up to the last one that is not zero
  int block, coded_block, coded_sub_block, empty_sub_block;
  // A magnitude under the threshold becomes zero. Any other is rounded down, after `rounding` is
  // added. Dropping a block's last level, or a sub-block's only one, saves more than another.
  int threshold, last_threshold, lone_threshold, rounding;
};

// For luma and for chroma; for 4x4, 8x8 and larger blocks.
inline constexpr LevelPrices kLevelPrices[2][3] = {
    {{{0, 40, 64, 82, 96, 106, 114, 122, 128, 134, 140, 144, 148, 152, 156, 160},
      3,
      8,
      20,
      32,
      0,
      0,
      38,
      42,
      42,
      28},
     {{0, 40, 64, 82, 96, 106, 114, 122, 128, 134, 140, 144, 148, 152, 156, 160},
      3,
      9,
      20,
      32,
      20,
      8,
      38,
      44,
      44,
      28},
     {{0, 40, 64, 82, 96, 106, 114, 122, 128, 134, 140, 144, 148, 152, 156, 160},
      3,
      9,
      20,
      32,
      20,
      8,
      38,
      46,
      46,
      28}},
    {{{0, 40, 64, 82, 96, 106, 114, 122, 128, 134, 140, 144, 148, 152, 156, 160},
      3,
      8,
      10,
      32,
      0,
      0,
      38,
      42,
      42,
      28},
     {{0, 40, 64, 82, 96, 106, 114, 122, 128, 134, 140, 144, 148, 152, 156, 160},
      3,
      9,
      10,
      32,
      20,
      8,
      38,
      44,
      44,
      28},
     {{0, 40, 64, 82, 96, 106, 114, 122, 128, 134, 140, 144, 148, 152, 156, 160},
      3,
      9,
      10,
      32,
      20,
      8,
      38,
      46,
      46,
      28}}};

struct Prices {
  int squared_step;  // the distortion of one coefficient that is off by a step
  // Of a luma mode that is the first candidate, another one, or none.
  int first_mode, listed_mode, other_mode;
  int chroma_mode;  // of one that differs from luma's
  int unit;         // of each coding unit
  int hidden_sign;  // what is saved
  int satd;         // a bit is worth this many 64ths of a step of SATD
  // To hide a sign, a level moves by one. These are what that costs, in 32nds of a squared step.
  int new_level, larger_level;
};
inline constexpr Prices kPrices{178, 32, 48, 96, 52, 14, 16, 19, 7, 2};

}  // namespace filmstrip::hevc
