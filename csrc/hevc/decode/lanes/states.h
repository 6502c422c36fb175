// The arithmetic decoder's two tables, looked up in every lane at once, by the lowest six bits of
// a context. Gathers would be slow.
#pragma once

#include "hevc/decode/scalar/contexts.h"
#include "simd/pairs.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// Each bin waits for the one before, which leaves a processor idle for most of its cycles. So the
// lanes fill two registers.
using Wide = Pair<Lanes>;
using WideMask = Pair<Mask>;
static_assert(sizeof(Wide) == 4 * kTiles);

FILMSTRIP_INLINE Wide wide(uint32_t value) { return Wide{} + value; }
FILMSTRIP_INLINE Wide load_wide(const void* from) { return load_halves<Wide>(from); }

// The lowest bit of a lane's range and offset. The top bit stays clear, for signed comparisons.
constexpr int kLanePoint = 22;

#ifdef FILMSTRIP_AVX512

// Both tables fit in registers.
struct alignas(64) StateTables {
  constexpr StateTables() {
    for (int state = 0; state < 64; ++state) {
      for (int quarter = 0; quarter < 4; ++quarter) {
        const uint64_t placed = uint64_t{kLpsRanges[state][quarter]}
                                << (kLanePoint - 8 * quarter) % 32u;
        lps_ranges[state] |= static_cast<uint32_t>(placed | placed >> 32);
      }
      const int after_lps = state == 0 ? 1 << kSymbolBit : kStateAfterLps[state];
      const int after_mps = std::min(state + 1, kLastAdaptiveState);
      changes[state] = static_cast<uint16_t>((state ^ after_lps) << 8 | (state ^ after_mps));
    }
  }

  uint32_t lps_ranges[64] = {};  // rotating left by a byte for each quarter puts its own in place
  uint16_t changes[64] = {};
};
inline constexpr StateTables kStateTables;

FILMSTRIP_INLINE Lanes lps_range(Lanes context, Lanes range) {
  const Lanes four = look_up(kStateTables.lps_ranges, context);
  return rotate_left(four, range >> (kLanePoint + 3) & 24) & 255 << kLanePoint;
}

// The bits of a context that a bin flips, in the lowest byte.
FILMSTRIP_INLINE Lanes change_of(Lanes context, Mask lps) {
  const Lanes both = look_up(kStateTables.changes, context);
  return select(lps, both >> 8, both) & 255;
}

#else

// Only eight entries can be looked up at once. But the standard's LPS ranges come from a formula:
// a probability that shrinks by a fixed ratio with each state, times the quarter's typical range.
struct alignas(32) StateTables {
  static constexpr double kRatio = 0.949217148771053;  // (0.01875 / 0.5) ^ (1 / 63)

  constexpr StateTables() {
    double power = 1;
    for (int state = 0; state < 64; ++state, power *= kRatio) {
      if (state < 8) by_low_bits[state] = static_cast<float>(power);
      if (state % 8 == 0) by_high_bits[state / 8] = static_cast<float>(power / 2);
      if (state > kLastAdaptiveState) continue;
      after_lps[state / 8] |= static_cast<uint32_t>(kStateAfterLps[state] - state / 2)
                              << state % 8 * 4;
    }
  }

  constexpr bool gives_the_standard() const {
    for (int state = 0; state <= kLastAdaptiveState; ++state) {
      for (int quarter = 0; quarter < 4; ++quarter) {
        const float exact = by_low_bits[state % 8] * by_high_bits[state / 8] * by_quarter[quarter];
        const int rounded = std::min(static_cast<int>(exact + 0.5f), 128 + 64 * quarter);
        if (rounded != kLpsRanges[state][quarter]) return false;
      }
    }
    return true;
  }

  float by_low_bits[8] = {}, by_high_bits[8] = {};
  // 64 / ln(5 / 4), 64 / ln(6 / 5), and so on.
  float by_quarter[4] = {286.810887f, 351.028157f, 415.178188f, 479.288044f};
  uint32_t after_lps[8] = {};  // four bits each: what the next state exceeds half of this one by
};
inline constexpr StateTables kStateTables;
static_assert(kStateTables.gives_the_standard());

FILMSTRIP_INLINE Lanes lps_range(Lanes context, Lanes range) {
  const Floats probability = Floats(look_up(kStateTables.by_low_bits, context)) *
                             Floats(look_up(kStateTables.by_high_bits, context >> 3));
  const Lanes quarter = range >> (kLanePoint + 6);
  const auto typical = Floats(look_up(kStateTables.by_quarter, quarter));
  // Adding 2^23 rounds to an integer, and leaves it in the lowest bits.
  const Lanes rounded = Lanes(multiply_add(probability, typical, Floats{} + 0x1p23f)) << kLanePoint;
  return min(rounded, (quarter - 2) << (kLanePoint + 6));
}

FILMSTRIP_INLINE Lanes change_of(Lanes context, Mask lps) {
  const Lanes state = context & 63;
  const Lanes eight = look_up(kStateTables.after_lps, context >> 3);
  const Lanes next = (state >> 1) + (shift_right(eight, state << 2 & 28) & 15);
  const Lanes after_lps = next | where(equal(state, 0), 1 << kSymbolBit);
  return state ^ select(lps, after_lps, min(state + 1, splat(kLastAdaptiveState)));
}

#endif

FILMSTRIP_FOR_PAIRS(lps_range)
FILMSTRIP_FOR_PAIRS(change_of)

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
