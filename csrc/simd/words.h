// What the compiler's operators cannot do with vectors of 16-bit numbers, on every target. Most of
// these work within each row, which is 16 bytes of a vector.
#pragma once

#include <algorithm>

#include "simd/vectors.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

constexpr int kWords = 2 * kLanes, kRows = kLanes / 4;

FILMSTRIP_INLINE Words words(int value) { return Words{} + static_cast<int16_t>(value); }
FILMSTRIP_INLINE UnsignedWords unsigned_words(int value) { return UnsignedWords(words(value)); }
FILMSTRIP_INLINE Words min(Words a, Words b) { return a < b ? a : b; }
FILMSTRIP_INLINE Words max(Words a, Words b) { return a > b ? a : b; }
FILMSTRIP_INLINE UnsignedWords min(UnsignedWords a, UnsignedWords b) { return a < b ? a : b; }
FILMSTRIP_INLINE UnsignedWords max(UnsignedWords a, UnsignedWords b) { return a > b ? a : b; }
FILMSTRIP_INLINE Words clip_to_byte(Words a) { return min(max(a, Words{}), words(255)); }

// The same 16 bytes in every row.
FILMSTRIP_INLINE Words repeat_row(const void* from) {
#if defined(FILMSTRIP_AVX512)
  return Words(_mm512_broadcast_i32x4(load<__m128i>(from)));
#elif defined(FILMSTRIP_AVX2)
  return Words(_mm256_broadcastsi128_si256(load<__m128i>(from)));
#else
  return load<Words>(from);
#endif
}

// Row `i` is the 16 bytes at `from[i * step]`.
FILMSTRIP_INLINE Words load_rows(const uint8_t* const* from, [[maybe_unused]] int step) {
#if defined(FILMSTRIP_AVX512)
  Raw rows = Raw(repeat_row(from[0]));
  rows = _mm512_mask_broadcast_i32x4(rows, 0x00f0, load<__m128i>(from[step]));
  rows = _mm512_mask_broadcast_i32x4(rows, 0x0f00, load<__m128i>(from[2 * step]));
  return Words(_mm512_mask_broadcast_i32x4(rows, 0xf000, load<__m128i>(from[3 * step])));
#elif defined(FILMSTRIP_AVX2)
  return Words(_mm256_set_m128i(load<__m128i>(from[step]), load<__m128i>(from[0])));
#else
  return load<Words>(from[0]);
#endif
}

// Bytes from `a` and `b` in turn, out of the first or the second half of each row.
template <bool kSecond>
FILMSTRIP_INLINE Words interleave_bytes(Words a, Words b) {
#if defined(__x86_64__)
  return Words(kSecond ? FILMSTRIP_WIDE(unpackhi_epi8)(Raw(a), Raw(b))
                       : FILMSTRIP_WIDE(unpacklo_epi8)(Raw(a), Raw(b)));
#elif defined(__aarch64__)
  return Words(kSecond ? vzip2q_u8(uint8x16_t(a), uint8x16_t(b))
                       : vzip1q_u8(uint8x16_t(a), uint8x16_t(b)));
#else
  Words result;
  for (int i = 0; i < kWords; ++i) {
    const int word = 4 * kSecond + i / 2, shift = i % 2 * 8;
    result[i] = (a[word] >> shift & 255) | (b[word] >> shift & 255) << 8;
  }
  return result;
#endif
}

// Interleaves each vector of the first half with one of the second. Three such rounds transpose
// eight vectors' bytes, and four rounds sixteen.
template <int kCount>
FILMSTRIP_INLINE void riffle_bytes(Words (&vectors)[kCount]) {
  Words before[kCount];
#pragma GCC unroll 16
  for (int i = 0; i < kCount; ++i) before[i] = vectors[i];
#pragma GCC unroll 8
  for (int i = 0; i < kCount / 2; ++i) {
    vectors[2 * i] = interleave_bytes<false>(before[i], before[i + kCount / 2]);
    vectors[2 * i + 1] = interleave_bytes<true>(before[i], before[i + kCount / 2]);
  }
}

// 32 bits for each word, in an order that only the functions here know.
struct Sums {
  Ints low, high;
};
FILMSTRIP_INLINE Sums operator+(Sums a, Sums b) { return {a.low + b.low, a.high + b.high}; }
FILMSTRIP_INLINE Sums operator-(Sums a, Sums b) { return {a.low - b.low, a.high - b.high}; }

// The last of the three forms says what each function does.
#if defined(FILMSTRIP_FEATURES)

FILMSTRIP_INLINE Words abs(Words a) { return Words(FILMSTRIP_WIDE(abs_epi16)(Raw(a))); }
FILMSTRIP_INLINE UnsignedWords add_clipped(UnsignedWords a, UnsignedWords b) {
  return UnsignedWords(FILMSTRIP_WIDE(adds_epu16)(Raw(a), Raw(b)));
}
FILMSTRIP_INLINE Words multiply_rounded(Words a, Words b) {
  return Words(FILMSTRIP_WIDE(mulhrs_epi16)(Raw(a), Raw(b)));
}
FILMSTRIP_INLINE UnsignedWords multiply_high(UnsignedWords a, UnsignedWords b) {
  return UnsignedWords(FILMSTRIP_WIDE(mulhi_epu16)(Raw(a), Raw(b)));
}
FILMSTRIP_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  return Words(FILMSTRIP_WIDE(shuffle_epi8)(Raw(repeat_row(table)), Raw(indices)));
}
FILMSTRIP_INLINE Sums weighted_sum(Words a, Words b, const int16_t* weights) {
  const Raw both = Raw(Ints{} + load<int32_t>(weights));
  return {Ints(FILMSTRIP_WIDE(madd_epi16)(FILMSTRIP_WIDE(unpacklo_epi16)(Raw(a), Raw(b)), both)),
          Ints(FILMSTRIP_WIDE(madd_epi16)(FILMSTRIP_WIDE(unpackhi_epi16)(Raw(a), Raw(b)), both))};
}
template <int kShift>
FILMSTRIP_INLINE Words round_to_words(Sums sums) {
  constexpr int kHalf = 1 << (kShift - 1);
  return Words(FILMSTRIP_WIDE(packs_epi32)(Raw((sums.low + kHalf) >> kShift),
                                           Raw((sums.high + kHalf) >> kShift)));
}

#elif defined(__aarch64__)

FILMSTRIP_INLINE Words abs(Words a) { return vabsq_s16(a); }
FILMSTRIP_INLINE UnsignedWords add_clipped(UnsignedWords a, UnsignedWords b) {
  return vqaddq_u16(a, b);
}
FILMSTRIP_INLINE Words multiply_rounded(Words a, Words b) { return vqrdmulhq_s16(a, b); }
FILMSTRIP_INLINE UnsignedWords multiply_high(UnsignedWords a, UnsignedWords b) {
  return vuzp2q_u16(uint16x8_t(vmull_u16(vget_low_u16(a), vget_low_u16(b))),
                    uint16x8_t(vmull_high_u16(a, b)));
}
FILMSTRIP_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  return Words(vqtbl1q_u8(vld1q_u8(table), uint8x16_t(indices)));
}
FILMSTRIP_INLINE Sums weighted_sum(Words a, Words b, const int16_t* weights) {
  return {vmlal_n_s16(vmull_n_s16(vget_low_s16(a), weights[0]), vget_low_s16(b), weights[1]),
          vmlal_high_n_s16(vmull_high_n_s16(a, weights[0]), b, weights[1])};
}
template <int kShift>
FILMSTRIP_INLINE Words round_to_words(Sums sums) {
  return vcombine_s16(vqrshrn_n_s32(sums.low, kShift), vqrshrn_n_s32(sums.high, kShift));
}

#else

FILMSTRIP_INLINE Words abs(Words a) { return max(a, -a); }
FILMSTRIP_INLINE UnsignedWords add_clipped(UnsignedWords a, UnsignedWords b) {
  return a + min(b, ~a);
}

// The words at even places, and those at odd ones.
FILMSTRIP_INLINE Sums widened(Words a) { return {Ints(Lanes(a) << 16) >> 16, Ints(a) >> 16}; }

// (a * b + 16384) >> 15. They must not both be -32768.
FILMSTRIP_INLINE Words multiply_rounded(Words a, Words b) {
#ifdef __x86_64__
  const auto low = UnsignedWords(a) * UnsignedWords(b);
  return Words(2 * UnsignedWords(_mm_mulhi_epi16(Raw(a), Raw(b))) + (((low >> 14) + 1) >> 1));
#else
  for (int i = 0; i < kWords; ++i) a[i] = (a[i] * b[i] + 16384) >> 15;
  return a;
#endif
}

FILMSTRIP_INLINE UnsignedWords multiply_high(UnsignedWords a, UnsignedWords b) {
  for (int i = 0; i < kWords; ++i) a[i] = uint32_t{a[i]} * b[i] >> 16;
  return a;
}

// The table's first entry must be zero.
FILMSTRIP_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  for (int i = 0; i < kWords; ++i) indices[i] = table[indices[i]];
  return indices;
}

// a * weights[0] + b * weights[1]
FILMSTRIP_INLINE Sums weighted_sum(Words a, Words b, const int16_t* weights) {
  return {widened(a).low * weights[0] + widened(b).low * weights[1],
          widened(a).high * weights[0] + widened(b).high * weights[1]};
}

// Divides by 2^kShift, and clips.
template <int kShift>
FILMSTRIP_INLINE Words round_to_words(Sums sums) {
  Words result;
  for (int i = 0; i < kWords; ++i) {
    const int sum = i % 2 ? sums.high[i / 2] : sums.low[i / 2];
    result[i] = std::clamp((sum + (1 << (kShift - 1))) >> kShift, INT16_MIN, INT16_MAX);
  }
  return result;
}

#endif

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
