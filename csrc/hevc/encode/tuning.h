// The numbers that steer the search. Changing any of them changes the encoder's output.
//
// They were fitted to photos, for the fewest bytes at equal PSNR, and so are not the true rates: a
// cheap mode also makes its neighbours' modes cheap.
#pragma once

#include <cstdint>

namespace filmstrip::hevc {

// How many modes are transformed and quantised, by luma's size from 4x4 up. With 0, that size is
// not tried.
struct Effort {
  static constexpr int kMostModes = 5;

  const char* name;
  int luma_modes[4], chroma_modes[4];
};
inline constexpr Effort kEfforts[] = {{"normal", {3, 5, 3, 1}, {0, 2, 2, 1}},
                                      {"fast", {1, 1, 1, 0}, {0, 1, 1, 0}}};

// In sixteenths of a bit.
namespace price {
// The distortion of a coefficient that is off by a whole step, and a step's worth of SATD.
constexpr int kSquaredStep = 185, kSatdStep = 19;
constexpr int kUnit = 14;
// Of a luma mode that is the first candidate, another candidate, or none of them.
inline constexpr int kLumaModes[3] = {32, 40, 176};
constexpr int kOwnChromaMode = 64;
inline constexpr int kBlocks[2] = {20, 10};  // of luma, and of chroma
constexpr int kCodedBlock = 28, kCodedSubBlock = 20, kEmptySubBlock = 8;
// Of each coefficient up to the last that is not zero: in a 4x4 block, and in a larger one.
inline constexpr int kPositions[2] = {10, 9};
// By magnitude, and for each two beyond 15.
inline constexpr uint8_t kLevels[16] = {0,   40,  64,  82,  96,  106, 114, 122,
                                        128, 134, 140, 144, 148, 152, 156, 160};
constexpr int kLargeLevel = 3;
constexpr int kHiddenSign = -16;
// To hide a sign, a level moves by one. What that adds, in 32nds of kSquaredStep.
constexpr int kNewLevel = 5, kLargerLevel = 3;
}  // namespace price

// In 64ths of a step. A magnitude under a threshold becomes zero, and any other is rounded down
// after kRounding is added.
constexpr int kRounding = 26, kThreshold = 40;
// Dropping a sub-block's last level saves more, and so does dropping a block's: for luma and for
// chroma, by size from 4x4 up.
constexpr int kLastInSubBlockThreshold = 45;
inline constexpr int kLastThresholds[2][4] = {{45, 50, 58, 58}, {48, 48, 50}};
static_assert(kThreshold + kRounding >= 64);

}  // namespace filmstrip::hevc
