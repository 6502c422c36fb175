// The tables of the H.265 standard that intra pictures need, by its section numbers.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace filmstrip::hevc {

// 6.5.3 to 6.5.5: the orders in which coefficients, and 4x4 sub-blocks of them, are coded.
enum Scan : uint8_t { kDiagonal, kHorizontal, kVertical };

struct ScanOrder {
  struct Cell {
    uint8_t x, y;
  };

  constexpr ScanOrder(int side, Scan scan) {
    int count = 0;
    for (int line = 0; line < 2 * side - 1; ++line) {
      for (int step = 0; step < side; ++step) {
        const int x = scan == kVertical ? line : step;
        const int y = scan == kDiagonal ? line - step : scan == kHorizontal ? line : step;
        if (x >= side || y < 0 || y >= side) continue;
        index[y][x] = static_cast<uint8_t>(count);
        cell[count++] = {static_cast<uint8_t>(x), static_cast<uint8_t>(y)};
      }
    }
  }

  Cell cell[64] = {};
  uint8_t index[8][8] = {};  // by y and x
};

// By the log2 of the square's side, and the scan.
inline constexpr ScanOrder kScanOrders[4][3] = {{{1, kDiagonal}, {1, kHorizontal}, {1, kVertical}},
                                                {{2, kDiagonal}, {2, kHorizontal}, {2, kVertical}},
                                                {{4, kDiagonal}, {4, kHorizontal}, {4, kVertical}},
                                                {{8, kDiagonal}, {8, kHorizontal}, {8, kVertical}}};

// 8.4.2: the prediction modes that have names. Modes 2 to 34 are directions.
enum Mode : uint8_t {
  kPlanar = 0,
  kDc = 1,
  kFromLeft = 10,
  kFromCorner = 18,
  kFromAbove = 26,
  kFromAboveRight = 34
};
constexpr int kModes = 35;

// 8.4.2: the three modes that are cheapest to code, given those of the blocks beside and above.
constexpr std::array<int, 3> candidate_modes(int left, int above) {
  if (left == above && left <= kDc) return {kPlanar, kDc, kFromAbove};
  if (left == above) return {left, 2 + (left + 29) % 32, 2 + (left - 2 + 1) % 32};
  if (left != kPlanar && above != kPlanar) return {left, above, kPlanar};
  return {left, above, left != kDc && above != kDc ? kDc : kFromAbove};
}

// 8.4.3: the modes that intra_chroma_pred_mode 0 to 3 stand for.
inline constexpr uint8_t kChromaModes[4] = {kPlanar, kFromAbove, kFromLeft, kDc};

// 7.4.9.11: the scan of 4x4 blocks, and of 8x8 luma. All others are diagonal.
constexpr Scan scan_of_mode(int mode) {
  return mode >= 6 && mode <= 14 ? kVertical : mode >= 22 && mode <= 30 ? kHorizontal : kDiagonal;
}

// 8.4.4.2.6: a direction's step along its reference samples, in 32nds of one, for each row or
// column away from them. And for a negative angle, its inverse in 256ths.
inline constexpr int8_t kAngles[kModes] = {0,  0,  32,  26,  21,  17,  13,  9,   5,   2,   0,   -2,
                                           -5, -9, -13, -17, -21, -26, -32, -26, -21, -17, -13, -9,
                                           -5, -2, 0,   2,   5,   9,   13,  17,  21,  26,  32};
constexpr int inverse_angle(int angle) { return (256 * 32 - angle / 2) / angle; }

inline constexpr std::array<int, kModes> kInverseAngles = [] {
  std::array<int, kModes> inverses{};
  for (int mode = kFromLeft + 1; mode < kFromAbove; ++mode)
    inverses[mode] = inverse_angle(kAngles[mode]);
  return inverses;
}();

// 8.4.4.2.3: whether a luma block's reference samples are smoothed. They are not, for so many modes
// on either side of an axis.
constexpr int unsmoothed_modes(int size) { return size == 8 ? 7 : size == 16 ? 1 : 0; }
constexpr bool smooths_references(int mode, int size) {
  const auto from = [mode](int other) { return mode > other ? mode - other : other - mode; };
  return mode != kDc && size != 4 &&
         std::min(from(kFromLeft), from(kFromAbove)) > unsmoothed_modes(size);
}

// 8.6.1: a chroma plane's QP, from the sum of luma's and its offsets.
constexpr int chroma_qp(int sum) {
  constexpr int kFrom30[] = {29, 30, 31, 32, 33, 33, 34, 34, 35, 35, 36, 36, 37, 37};
  sum = std::clamp(sum, 0, 57);
  return sum < 30 ? sum : sum < 44 ? kFrom30[sum - 30] : sum - 6;
}

// 8.6.3: what a level is multiplied by. It fits in 16 bits.
constexpr int level_scale(int qp) {
  constexpr int kScales[] = {40, 45, 51, 57, 64, 72};
  return kScales[qp % 6] << qp / 6;
}

// 8.6.4.2: basis function `frequency` of the cosine transform of `size` samples.
constexpr int cosine_basis(int size, int frequency, int sample) {
  constexpr int kQuarterWave[] = {64, 90, 90, 90, 89, 88, 87, 85, 83, 82, 80,
                                  78, 75, 73, 70, 67, 64, 61, 57, 54, 50, 46,
                                  43, 38, 36, 31, 25, 22, 18, 13, 9,  4,  0};
  const int phase = (2 * sample + 1) * frequency * (32 / size) % 128;
  const int folded = std::min(phase, 128 - phase);
  return folded <= 32 ? kQuarterWave[folded] : -kQuarterWave[64 - folded];
}

// The sine transform, which 4x4 luma blocks use in its place.
inline constexpr int8_t kSineBasis[4][4] = {
    {29, 55, 74, 84}, {74, 74, 0, -74}, {84, -29, -74, 55}, {55, -84, 74, -29}};

// 9.3.2.2: each syntax element's initValue, by context, in I slices.
namespace initial {
inline constexpr uint8_t kSplitCu[] = {139, 141, 157};
inline constexpr uint8_t kPartMode[] = {184};
inline constexpr uint8_t kPrevIntraLumaPred[] = {184};
inline constexpr uint8_t kIntraChromaPredMode[] = {63};
inline constexpr uint8_t kCbfLuma[] = {111, 141};
inline constexpr uint8_t kCbfChroma[] = {94};
inline constexpr uint8_t kLastPrefix[] = {110, 110, 124, 125, 140, 153, 125, 127, 140,
                                          109, 111, 143, 127, 111, 79,  108, 123, 63};
inline constexpr uint8_t kCodedSubBlock[] = {91, 171, 134, 141};
inline constexpr uint8_t kSigCoeff[] = {111, 111, 125, 110, 110, 94,  124, 108, 124, 107, 125,
                                        141, 179, 153, 125, 107, 125, 141, 179, 153, 125, 107,
                                        125, 141, 179, 153, 125, 140, 139, 182, 182, 152, 136,
                                        152, 136, 153, 136, 139, 111, 136, 139, 111};
inline constexpr uint8_t kGreater1[] = {140, 92,  137, 138, 140, 152, 138, 139, 153, 74,  149, 92,
                                        139, 107, 122, 152, 140, 179, 166, 182, 140, 227, 122, 197};
inline constexpr uint8_t kGreater2[] = {138, 153, 136, 167, 152, 152};
}  // namespace initial

struct ContextState {
  int state;
  bool most_probable;
};

constexpr ContextState initial_state(int value, int qp) {
  const int slope = (value >> 4) * 5 - 45, offset = ((value & 15) << 3) - 16;
  const int state = std::clamp(((slope * qp) >> 4) + offset, 1, 126);
  return {state <= 63 ? 63 - state : state - 64, state > 63};
}

// 9.3.4.2.5: sig_coeff_flag's context within a 4x4 block, by y and x.
inline constexpr uint8_t kSmallBlockContexts[4][4] = {
    {0, 1, 4, 5}, {2, 3, 4, 5}, {6, 6, 8, 8}, {7, 7, 8, 8}};

// And within a larger block's sub-block. `coded_neighbours` has bit 0 set if the sub-block to its
// right is coded, and bit 1 if the one below is.
constexpr int sub_block_context(int x, int y, int coded_neighbours) {
  switch (coded_neighbours) {
    case 0:
      return x + y == 0 ? 2 : x + y < 3 ? 1 : 0;
    case 1:
      return std::max(2 - y, 0);
    case 2:
      return std::max(2 - x, 0);
    default:
      return 2;
  }
}

// 9.3.4.3.2: by a context's state, the range of its less probable symbol (LPS) in each quarter of
// the decoder's range, and its next state after that symbol.
constexpr int kLastAdaptiveState = 62;
alignas(64) inline constexpr uint8_t kLpsRanges[64][4] = {
    {128, 176, 208, 240}, {128, 167, 197, 227}, {128, 158, 187, 216}, {123, 150, 178, 205},
    {116, 142, 169, 195}, {111, 135, 160, 185}, {105, 128, 152, 175}, {100, 122, 144, 166},
    {95, 116, 137, 158},  {90, 110, 130, 150},  {85, 104, 123, 142},  {81, 99, 117, 135},
    {77, 94, 111, 128},   {73, 89, 105, 122},   {69, 85, 100, 116},   {66, 80, 95, 110},
    {62, 76, 90, 104},    {59, 72, 86, 99},     {56, 69, 81, 94},     {53, 65, 77, 89},
    {51, 62, 73, 85},     {48, 59, 69, 80},     {46, 56, 66, 76},     {43, 53, 63, 72},
    {41, 50, 59, 69},     {39, 48, 56, 65},     {37, 45, 54, 62},     {35, 43, 51, 59},
    {33, 41, 48, 56},     {32, 39, 46, 53},     {30, 37, 43, 50},     {29, 35, 41, 48},
    {27, 33, 39, 45},     {26, 31, 37, 43},     {24, 30, 35, 41},     {23, 28, 33, 39},
    {22, 27, 32, 37},     {21, 26, 30, 35},     {20, 24, 29, 33},     {19, 23, 27, 31},
    {18, 22, 26, 30},     {17, 21, 25, 28},     {16, 20, 23, 27},     {15, 19, 22, 25},
    {14, 18, 21, 24},     {14, 17, 20, 23},     {13, 16, 19, 22},     {12, 15, 18, 21},
    {12, 14, 17, 20},     {11, 14, 16, 19},     {11, 13, 15, 18},     {10, 12, 15, 17},
    {10, 12, 14, 16},     {9, 11, 13, 15},      {9, 11, 12, 14},      {8, 10, 12, 14},
    {8, 9, 11, 13},       {7, 9, 11, 12},       {7, 9, 10, 12},       {7, 8, 10, 11},
    {6, 8, 9, 11},        {6, 7, 9, 10},        {6, 7, 8, 9},         {2, 2, 2, 2}};
inline constexpr uint8_t kStateAfterLps[64] = {
    0,  0,  1,  2,  2,  4,  4,  5,  6,  7,  8,  9,  9,  11, 11, 12, 13, 13, 15, 15, 16, 16,
    18, 18, 19, 19, 21, 21, 22, 22, 23, 24, 24, 25, 26, 26, 27, 27, 28, 29, 29, 30, 30, 30,
    31, 32, 32, 33, 33, 33, 34, 34, 35, 35, 35, 36, 36, 36, 37, 37, 37, 38, 38, 63};

// The fast coders keep a context in a byte: bits 0 to 5 are the state, and bit 6 the more probable
// symbol. It is no char, since the compiler must assume that writing one of those changes
// everything.
enum class Context : uint8_t {};
constexpr int kSymbolBit = 6;

constexpr Context initial_context(int value, int qp) {
  const ContextState initial = initial_state(value, qp);
  return Context(initial.state | initial.most_probable << kSymbolBit);
}

// And they keep the range at the top of 64 bits, with its lowest bit here.
constexpr int kRangePoint = 55;

// For each context, from the top: its four LPS ranges. From the bottom: what it becomes after an
// MPS, and after an LPS.
inline constexpr std::array<uint64_t, 128> kPackedStates = [] {
  std::array<uint64_t, 128> entries{};
  for (int context = 0; context < 128; ++context) {
    const int state = context % 64, symbol = context & 64;
    uint64_t& entry = entries[context];
    for (int i = 0; i < 4; ++i) entry |= uint64_t{kLpsRanges[state][i]} << (kRangePoint - 8 * i);
    entry |= std::min(state + 1, kLastAdaptiveState) | symbol;
    entry |= (kStateAfterLps[state] | (state == 0 ? symbol ^ 64 : symbol)) << 8;
  }
  return entries;
}();

constexpr uint64_t packed_lps_range(uint64_t entry, uint64_t range) {
  return entry << (range >> (kRangePoint + 3) & 24) & uint64_t{255} << kRangePoint;
}

// 9.3.3.11: no level of 16 bits needs a longer prefix in coeff_abs_level_remaining.
constexpr int kMaxRemainderPrefix = 17;

}  // namespace filmstrip::hevc
