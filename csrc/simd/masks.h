// What code needs to follow a different path in each lane. For the targets of integers.h.
#pragma once

#include "simd/floats.h"
#include "simd/integers.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

#ifdef FILMSTRIP_AVX512

// A truth for each lane.
struct Mask {
  __mmask16 raw;
};

FILMSTRIP_INLINE Mask operator&(Mask a, Mask b) { return {_kand_mask16(a.raw, b.raw)}; }
FILMSTRIP_INLINE Mask operator|(Mask a, Mask b) { return {_kor_mask16(a.raw, b.raw)}; }
FILMSTRIP_INLINE Mask operator^(Mask a, Mask b) { return {_kxor_mask16(a.raw, b.raw)}; }
// Those of `a` that are not in `b`.
FILMSTRIP_INLINE Mask operator-(Mask a, Mask b) { return {_kandn_mask16(b.raw, a.raw)}; }
FILMSTRIP_INLINE uint32_t bits_of(Mask mask) { return mask.raw; }

// These compare signed numbers.
FILMSTRIP_INLINE Mask less(Lanes a, Lanes b) { return {_mm512_cmplt_epi32_mask(Raw(a), Raw(b))}; }
FILMSTRIP_INLINE Mask at_least(Lanes a, Lanes b) {
  return {_mm512_cmpge_epi32_mask(Raw(a), Raw(b))};
}
FILMSTRIP_INLINE Mask equal(Lanes a, Lanes b) { return {_mm512_cmpeq_epi32_mask(Raw(a), Raw(b))}; }
FILMSTRIP_INLINE Mask nonzero(Lanes a) { return {_mm512_test_epi32_mask(Raw(a), Raw(a))}; }
FILMSTRIP_INLINE Mask has_bit(Lanes a, int bit) {
  return {_mm512_test_epi32_mask(Raw(a), Raw(splat(1u << bit)))};
}

FILMSTRIP_INLINE Lanes select(Mask mask, Lanes yes, Lanes no) {
  return Lanes(_mm512_mask_mov_epi32(Raw(no), mask.raw, Raw(yes)));
}
// Zero elsewhere.
FILMSTRIP_INLINE Lanes where(Mask mask, Lanes lanes) {
  return Lanes(_mm512_maskz_mov_epi32(mask.raw, Raw(lanes)));
}
FILMSTRIP_INLINE Lanes add_where(Mask mask, Lanes to, Lanes more) {
  return Lanes(_mm512_mask_add_epi32(Raw(to), mask.raw, Raw(to), Raw(more)));
}
FILMSTRIP_INLINE Lanes subtract_where(Mask mask, Lanes from, Lanes part) {
  return Lanes(_mm512_mask_sub_epi32(Raw(from), mask.raw, Raw(from), Raw(part)));
}

// Only the lowest bits of an index count.
FILMSTRIP_INLINE Lanes look_up(const uint32_t (&table)[16], Lanes indices) {
  return Lanes(_mm512_permutexvar_epi32(Raw(indices), load<Raw>(table)));
}

FILMSTRIP_INLINE Lanes look_up(const uint32_t (&table)[64], Lanes indices) {
  const Raw low = _mm512_permutex2var_epi32(load<Raw>(table), Raw(indices), load<Raw>(table + 16));
  const Raw high =
      _mm512_permutex2var_epi32(load<Raw>(table + 32), Raw(indices), load<Raw>(table + 48));
  return select(has_bit(indices, 5), Lanes(high), Lanes(low));
}

// The upper word of each lane is looked up too.
FILMSTRIP_INLINE Lanes look_up(const uint16_t (&table)[64], Lanes indices) {
  return Lanes(_mm512_permutex2var_epi16(load<Raw>(table), Raw(indices), load<Raw>(table + 32)));
}

FILMSTRIP_INLINE Lanes rotate_left(Lanes lanes, Lanes counts) {
  return Lanes(_mm512_rolv_epi32(Raw(lanes), Raw(counts)));
}

// Of numbers under 2^31 that a float holds exactly. Zero has at least 32.
FILMSTRIP_INLINE Lanes leading_zeros(Lanes lanes) { return Lanes(_mm512_lzcnt_epi32(Raw(lanes))); }

FILMSTRIP_INLINE uint32_t or_of_lanes(Lanes lanes) { return _mm512_reduce_or_epi32(Raw(lanes)); }

#else

struct Mask {
  Ints raw;
};

FILMSTRIP_INLINE Mask operator&(Mask a, Mask b) { return {a.raw & b.raw}; }
FILMSTRIP_INLINE Mask operator|(Mask a, Mask b) { return {a.raw | b.raw}; }
FILMSTRIP_INLINE Mask operator^(Mask a, Mask b) { return {a.raw ^ b.raw}; }
FILMSTRIP_INLINE Mask operator-(Mask a, Mask b) { return {a.raw & ~b.raw}; }
FILMSTRIP_INLINE uint32_t bits_of(Mask mask) { return bits_of(mask.raw); }

FILMSTRIP_INLINE Mask less(Lanes a, Lanes b) { return {Ints(a) < Ints(b)}; }
FILMSTRIP_INLINE Mask at_least(Lanes a, Lanes b) { return {Ints(a) >= Ints(b)}; }
FILMSTRIP_INLINE Mask equal(Lanes a, Lanes b) { return {a == b}; }
FILMSTRIP_INLINE Mask nonzero(Lanes a) { return {a != 0}; }
FILMSTRIP_INLINE Mask has_bit(Lanes a, int bit) { return {Ints(a << (31 - bit)) >> 31}; }

FILMSTRIP_INLINE Lanes select(Mask mask, Lanes yes, Lanes no) {
#ifdef __x86_64__
  return Lanes(FILMSTRIP_WIDE(blendv_ps)(Floats(no), Floats(yes), Floats(mask.raw)));
#else
  return vbslq_u32(Lanes(mask.raw), yes, no);
#endif
}
FILMSTRIP_INLINE Lanes where(Mask mask, Lanes lanes) { return Lanes(mask.raw) & lanes; }
FILMSTRIP_INLINE Lanes add_where(Mask mask, Lanes to, Lanes more) { return to + where(mask, more); }
FILMSTRIP_INLINE Lanes subtract_where(Mask mask, Lanes from, Lanes part) {
  return from - where(mask, part);
}

// From 4, 8 or 16 numbers of 32 bits.
template <typename T, size_t kCount>
FILMSTRIP_INLINE Lanes look_up(const T (&table)[kCount], Lanes indices) {
#ifdef __aarch64__
  const auto* bytes = reinterpret_cast<const uint8_t*>(table);
  const auto places = uint8x16_t((indices & uint32_t{kCount - 1}) * 0x04040404 + 0x03020100);
  if constexpr (kCount == 4) return Lanes(vqtbl1q_u8(vld1q_u8(bytes), places));
  if constexpr (kCount == 8) return Lanes(vqtbl2q_u8(vld1q_u8_x2(bytes), places));
  return Lanes(vqtbl4q_u8(vld1q_u8_x4(bytes), places));
#else
  if constexpr (kCount == 4) {
    return Lanes(FILMSTRIP_WIDE(permutevar_ps)(Floats(repeat_row(table)), Raw(indices)));
#ifdef FILMSTRIP_AVX2
  } else if constexpr (kCount == 8) {
    return Lanes(_mm256_permutevar8x32_epi32(load<Raw>(table), Raw(indices)));
#endif
  } else {
    const auto* halves = reinterpret_cast<const T(*)[kCount / 2]>(table);
    // `select` looks only at the top bit.
    return select({Ints(indices << (kCount == 8 ? 29 : 28))}, look_up(halves[1], indices),
                  look_up(halves[0], indices));
  }
#endif
}

FILMSTRIP_INLINE Lanes leading_zeros(Lanes lanes) {
#ifdef __aarch64__
  return vclzq_u32(lanes);
#else
  return 127 + 31 - (Lanes(to_floats(Ints(lanes))) >> 23);
#endif
}

FILMSTRIP_INLINE uint32_t or_of_lanes(Lanes lanes) {
  uint64_t two = 0;
  for (int i = 0; i < kLanes / 2; ++i) two |= Raw(lanes)[i];
  return static_cast<uint32_t>(two | two >> 32);
}

#endif

FILMSTRIP_INLINE bool any(Mask mask) { return bits_of(mask) != 0; }
FILMSTRIP_INLINE Mask less(Lanes a, uint32_t b) { return less(a, splat(b)); }
FILMSTRIP_INLINE Mask less(uint32_t a, Lanes b) { return less(splat(a), b); }
FILMSTRIP_INLINE Mask equal(Lanes a, uint32_t b) { return equal(a, splat(b)); }
FILMSTRIP_INLINE Lanes where(Mask mask, uint32_t value) { return where(mask, splat(value)); }
FILMSTRIP_INLINE Lanes add_where(Mask mask, Lanes to, uint32_t more) {
  return add_where(mask, to, splat(more));
}

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
