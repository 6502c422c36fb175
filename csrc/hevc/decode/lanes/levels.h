// The levels of each lane's sub-block, given where they are: the flags for greater than 1 and 2,
// the signs and the remainders (H.265, 7.3.8.11).
#pragma once

#include "hevc/decode/lanes/significance.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

FILMSTRIP_INLINE Wide lowest_bit(Wide bits) { return bits & (0 - bits); }

FILMSTRIP_INLINE Lanes count_of(Lanes positions) {
  const Lanes nibbles = (positions + (positions >> 2)) & 0x33333333;
  const auto bytes = Words((nibbles + (nibbles >> 4)) & 0x0f0f0f0f);
  return Lanes(dot_words(dot_bytes(bytes, words(0x0101)), words(1)));
}
FILMSTRIP_FOR_PAIRS(count_of)

class LevelParser {
 public:
  // `set` is each lane's set of contexts.
  FILMSTRIP_INLINE LevelParser(LaneCabac& cabac, ContextMemory& memory, Wide positions, Wide set)
      : cabac_(cabac), positions_(positions) {
    ChosenGroup<6> greater1(memory, kGreater1, set);
    Wide left = positions, flagged{}, place = wide(8);
#pragma GCC unroll 1
    for (int k = 0; k < 8; ++k) {
      if (k % 4 == 0) cabac.refill();
      const Wide next = lowest_bit(left);
      const WideMask ones = cabac.decision(nonzero(left), greater1.contexts, place);
      flagged = add_where(ones, flagged, next);
      place = where(equal(flagged, 0), std::min(16 + 8 * k, 24));
      left -= next;
    }
    greater1.put_back();

    Wide luma = load_wide(memory.groups[kGreater2]),
         chroma = load_wide(memory.groups[kGreater2 + 1]);
    cabac.refill();
    any_greater1_ = nonzero(flagged);
    const Wide first = lowest_bit(flagged);
    const Wide greater2 = where(cabac.decision(any_greater1_, luma, chroma, 8 * set), first);
    store(memory.groups[kGreater2], luma);
    store(memory.groups[kGreater2 + 1], chroma);
    bases_ = positions + flagged + greater2;
    escapes_ = left | (flagged - first) | greater2;
  }

  FILMSTRIP_INLINE WideMask any_greater1() const { return any_greater1_; }

  // Parses the bypass bins. Leaves each lane's levels in `pairs`, two to a lane of each vector.
  FILMSTRIP_INLINE void finish(Streams& streams, WideMask hides_signs, Wide (&pairs)[8]) {
    const WideMask hidden =
        (hides_signs & nonzero(positions_)) - less(positions_ >> 8, lowest_bit(positions_));
    const Wide count = count_of(positions_), sign_count = add_where(hidden, count, -1);
    const Wide first_count = min(sign_count, wide(8)), second_count = sign_count - first_count;
    cabac_.begin_bypass();
    Wide signs = shift_left(cabac_.take_bypass(cabac_.peek_bypass(), first_count), second_count);
    signs |= cabac_.take_bypass(cabac_.peek_bypass(), second_count);

    Wide magnitudes[16], sum = count_of(bases_ & 0x55555555), rice{};
#pragma GCC unroll 16
    for (int i = 0; i < 16; ++i) magnitudes[i] = bases_ >> 2 * i & 3;
    for (uint32_t fields = or_of_lanes(escapes_); fields != 0; fields &= fields - 1) {
      const int field = __builtin_ctz(fields);
      const WideMask active = has_bit(escapes_, field);
      const Wide more = remainders(streams, active, rice), magnitude = magnitudes[field / 2] + more;
      magnitudes[field / 2] = min(magnitude, wide(kMaxLevel));
      sum += more;
      rice = min(add_where(active & less(shift_left(wide(3), rice), magnitude), rice, 1), wide(4));
    }

    // The signs are used from the lowest bit, and so from the last coefficient in the order of
    // coding.
    signs = add_where(hidden, signs, signs + (sum & 1));
#pragma GCC unroll 16
    for (int n = 0; n < 16; ++n) {
      const Wide magnitude = magnitudes[15 - n];
      const Wide level = select(has_bit(signs, 0), 0 - magnitude, magnitude);
      signs = shift_right(signs, min(magnitude, wide(1)));
      pairs[n / 2] = n % 2 ? pairs[n / 2] | level << 16 : level & 0xffff;
    }
  }

 private:
  // coeff_abs_level_remaining, 9.3.3.11. It is zero in the other lanes.
  FILMSTRIP_INLINE Wide remainders(Streams& streams, WideMask active, Wide rice) {
    constexpr uint32_t kBins = kBypassBins;
    cabac_.refill();
    const Wide bins = cabac_.peek_bypass();
    const Wide prefix = leading_zeros(bins ^ ((1 << kBins) - 1)) - (32 - kBins);
    const Wide unary = min(prefix, wide(3)), suffix_bits = prefix - unary + rice;
    const Wide length = where(active, prefix + 1 + suffix_bits);
    const Wide step = shift_left(wide(1), suffix_bits), least = shift_left(unary - 1, rice) + step;
    if (__builtin_expect(!any(less(kBins, length)), true)) {
      return where(active, least + (cabac_.take_bypass(bins, length) & (step - 1)));
    }
    cabac_.suspend();
    const Wide values = one_by_one(streams, bits_of(active), rice);
    cabac_.resume();
    return values;
  }

  [[gnu::noinline]] static Wide one_by_one(Streams& streams, uint32_t lanes, Wide rice) {
    Wide values{};
    for (; lanes != 0; lanes &= lanes - 1) {
      const int lane = __builtin_ctz(lanes);
      Cabac cabac(*streams.slices[lane], streams.state(lane));
      BypassBins bins = cabac.bypass(BypassBins::kMost);
      values[lane] = cabac.remainder(bins, rice[lane]);
      cabac.consume(bins);
      streams.set_state(lane, cabac.state());
    }
    return values;
  }

  LaneCabac& cabac_;
  Wide positions_;
  Wide bases_;    // the magnitudes that the flags give
  Wide escapes_;  // the positions that have a remainder as well
  WideMask any_greater1_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
