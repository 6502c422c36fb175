// What the compiler's operators cannot do with vectors of 16-bit numbers.
#pragma once

#include <algorithm>

#include "simd/vectors.h"
#ifdef FILMSTRIP_FEATURES
#include "simd/integers.h"
#endif

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

constexpr int kWords = 2 * kLanes;

FILMSTRIP_INLINE Words words(int value) { return Words{} + static_cast<int16_t>(value); }
FILMSTRIP_INLINE UnsignedWords unsigned_words(int value) { return UnsignedWords(words(value)); }
FILMSTRIP_INLINE Words min(Words a, Words b) { return a < b ? a : b; }
FILMSTRIP_INLINE Words max(Words a, Words b) { return a > b ? a : b; }
FILMSTRIP_INLINE UnsignedWords min(UnsignedWords a, UnsignedWords b) { return a < b ? a : b; }
FILMSTRIP_INLINE UnsignedWords max(UnsignedWords a, UnsignedWords b) { return a > b ? a : b; }

// 32 bits for each word, in an order that only the functions here know.
struct Sums {
  Ints low, high;
};
FILMSTRIP_INLINE Sums operator+(Sums a, Sums b) { return {a.low + b.low, a.high + b.high}; }
FILMSTRIP_INLINE Sums operator-(Sums a, Sums b) { return {a.low - b.low, a.high - b.high}; }

#ifdef FILMSTRIP_FEATURES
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
#ifdef FILMSTRIP_AVX512
  const Raw rows = _mm512_broadcast_i32x4(load<__m128i>(table));
#else
  const Raw rows = _mm256_broadcastsi128_si256(load<__m128i>(table));
#endif
  return Words(FILMSTRIP_WIDE(shuffle_epi8)(rows, Raw(indices)));
}
FILMSTRIP_INLINE Raw interleave_low_bytes(Raw a, Raw b) {
  return FILMSTRIP_WIDE(unpacklo_epi8)(a, b);
}
FILMSTRIP_INLINE Raw interleave_high_bytes(Raw a, Raw b) {
  return FILMSTRIP_WIDE(unpackhi_epi8)(a, b);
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
#else
FILMSTRIP_INLINE Words abs(Words a) { return max(a, -a); }
FILMSTRIP_INLINE UnsignedWords add_clipped(UnsignedWords a, UnsignedWords b) {
  return a + min(b, ~a);
}
FILMSTRIP_INLINE Words multiply_rounded(Words a, Words b) {
  for (int i = 0; i < kWords; ++i) a[i] = (a[i] * b[i] + (1 << 14)) >> 15;
  return a;
}
FILMSTRIP_INLINE UnsignedWords multiply_high(UnsignedWords a, UnsignedWords b) {
  for (int i = 0; i < kWords; ++i) a[i] = uint32_t{a[i]} * b[i] >> 16;
  return a;
}
FILMSTRIP_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  for (int i = 0; i < kWords; ++i) indices[i] = table[indices[i]];
  return indices;
}
FILMSTRIP_INLINE Raw load_rows(const uint8_t* const* from, int) { return load<Raw>(from[0]); }
using Octets [[gnu::vector_size(16)]] = uint8_t;
FILMSTRIP_INLINE Raw interleave_low_bytes(Raw a, Raw b) {
  return Raw(__builtin_shufflevector(Octets(a), Octets(b), 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21,
                                     6, 22, 7, 23));
}
FILMSTRIP_INLINE Raw interleave_high_bytes(Raw a, Raw b) {
  return Raw(__builtin_shufflevector(Octets(a), Octets(b), 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                     29, 14, 30, 15, 31));
}
FILMSTRIP_INLINE Sums weighted_sum(Words a, Words b, const int16_t* weights) {
  return {(Ints(Lanes(a) << 16) >> 16) * weights[0] + (Ints(Lanes(b) << 16) >> 16) * weights[1],
          (Ints(a) >> 16) * weights[0] + (Ints(b) >> 16) * weights[1]};
}
template <int kShift>
FILMSTRIP_INLINE Words round_to_words(Sums sums) {
  Words result;
  for (int i = 0; i < kWords; ++i) {
    const int sum = (i % 2 ? sums.high : sums.low)[i / 2];
    result[i] = std::clamp((sum + (1 << (kShift - 1))) >> kShift, INT16_MIN, INT16_MAX);
  }
  return result;
}
#endif

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
