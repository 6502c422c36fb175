// What the decoder needs beyond words.h. It is for x86 with AVX2 and for NEON, and has no plain
// form.
#pragma once

#include "simd/words.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

FILMSTRIP_INLINE Lanes splat(uint32_t value) { return Lanes{} + value; }
FILMSTRIP_INLINE Lanes min(Lanes a, Lanes b) { return a < b ? a : b; }

// The first and second of each two numbers in memory.
struct Alternate {
  Lanes first, second;
};

// One row, whatever the target's width.
using Row [[gnu::vector_size(16)]] = int16_t;
using RowOfInts [[gnu::vector_size(16)]] = int32_t;

#ifdef __x86_64__

// These come in each width up to the target's, since a 4x4 block fills just two rows.
#define FILMSTRIP_ROW_FUNCTIONS(prefix, Raw, Words, Ints)                                         \
  /* Picks bytes from each row. An index is under 16, or has its top bit set and gives zero. */   \
  FILMSTRIP_INLINE Words shuffle_bytes(Words rows, Words indices) {                               \
    return Words(prefix##shuffle_epi8(Raw(rows), Raw(indices)));                                  \
  }                                                                                               \
  /* Words from `a` and `b` in turn, out of one half of each row. */                              \
  FILMSTRIP_INLINE Words interleave_low(Words a, Words b) {                                       \
    return Words(prefix##unpacklo_epi16(Raw(a), Raw(b)));                                         \
  }                                                                                               \
  FILMSTRIP_INLINE Words interleave_high(Words a, Words b) {                                      \
    return Words(prefix##unpackhi_epi16(Raw(a), Raw(b)));                                         \
  }                                                                                               \
  /* Sum the products of each two neighbours: of words, or of unsigned bytes with signed ones. */ \
  FILMSTRIP_INLINE Ints dot_words(Words a, Words b) {                                             \
    return Ints(prefix##madd_epi16(Raw(a), Raw(b)));                                              \
  }                                                                                               \
  FILMSTRIP_INLINE Words dot_bytes(Words bytes, Words weights) {                                  \
    return Words(prefix##maddubs_epi16(Raw(bytes), Raw(weights)));                                \
  }                                                                                               \
  /* Each row holds that row of `low` and then of `high`, clipped to words. */                    \
  FILMSTRIP_INLINE Words pack_words(Ints low, Ints high) {                                        \
    return Words(prefix##packs_epi32(Raw(low), Raw(high)));                                       \
  }                                                                                               \
  FILMSTRIP_INLINE Words add_clipped(Words a, Words b) {                                          \
    return Words(prefix##adds_epi16(Raw(a), Raw(b)));                                             \
  }

FILMSTRIP_ROW_FUNCTIONS(_mm_, __m128i, Row, RowOfInts)
#if defined(FILMSTRIP_AVX2) || defined(FILMSTRIP_AVX512)
using TwoRows [[gnu::vector_size(32)]] = int16_t;
using TwoRowsOfInts [[gnu::vector_size(32)]] = int32_t;
FILMSTRIP_ROW_FUNCTIONS(_mm256_, __m256i, TwoRows, TwoRowsOfInts)
#endif
#ifdef FILMSTRIP_AVX512
FILMSTRIP_ROW_FUNCTIONS(_mm512_, __m512i, Words, Ints)
#endif

// Two rows' words, clipped to bytes.
FILMSTRIP_INLINE Row pack_bytes(Row low, Row high) {
  return Row(_mm_packus_epi16(__m128i(low), __m128i(high)));
}

// In the first word: the mean of the first eight bytes, rounded.
FILMSTRIP_INLINE Row mean_of_eight(Row bytes) {
  return (Row(_mm_sad_epu8(__m128i(bytes), __m128i{})) + 4) >> 3;
}

// Spreads one of each row's four lanes over the row.
template <int kLane>
FILMSTRIP_INLINE Words repeat_lane(Words rows) {
  return Words(FILMSTRIP_WIDE(shuffle_ps)(Floats(rows), Floats(rows), 0x55 * kLane));
}

// Transposes the 4x4 lanes that lie in the same row of four vectors.
FILMSTRIP_INLINE void transpose_rows(Lanes* four) {
  const Raw low01 = FILMSTRIP_WIDE(unpacklo_epi32)(Raw(four[0]), Raw(four[1]));
  const Raw low23 = FILMSTRIP_WIDE(unpacklo_epi32)(Raw(four[2]), Raw(four[3]));
  const Raw high01 = FILMSTRIP_WIDE(unpackhi_epi32)(Raw(four[0]), Raw(four[1]));
  const Raw high23 = FILMSTRIP_WIDE(unpackhi_epi32)(Raw(four[2]), Raw(four[3]));
  four[0] = Lanes(FILMSTRIP_WIDE(unpacklo_epi64)(low01, low23));
  four[1] = Lanes(FILMSTRIP_WIDE(unpackhi_epi64)(low01, low23));
  four[2] = Lanes(FILMSTRIP_WIDE(unpacklo_epi64)(high01, high23));
  four[3] = Lanes(FILMSTRIP_WIDE(unpackhi_epi64)(high01, high23));
}

// Unlike the operators, these are defined for counts from 32 to 127, and give zero.
FILMSTRIP_INLINE Lanes shift_left(Lanes lanes, Lanes counts) {
  return Lanes(FILMSTRIP_WIDE(sllv_epi32)(Raw(lanes), Raw(counts)));
}
FILMSTRIP_INLINE Lanes shift_right(Lanes lanes, Lanes counts) {
  return Lanes(FILMSTRIP_WIDE(srlv_epi32)(Raw(lanes), Raw(counts)));
}

FILMSTRIP_INLINE Alternate load_alternate(const void* from) {
  const Floats low = load<Floats>(from),
               high = load<Floats>(static_cast<const char*>(from) + sizeof(Raw));
#if defined(FILMSTRIP_AVX512)
  const Lanes even{0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30};
  return {Lanes(_mm512_permutex2var_ps(low, Raw(even), high)),
          Lanes(_mm512_permutex2var_ps(low, Raw(even + 1), high))};
#elif defined(FILMSTRIP_AVX2)
  return {Lanes(_mm256_permute4x64_epi64(Raw(_mm256_shuffle_ps(low, high, 0x88)), 0xd8)),
          Lanes(_mm256_permute4x64_epi64(Raw(_mm256_shuffle_ps(low, high, 0xdd)), 0xd8))};
#else
  return {Lanes(_mm_shuffle_ps(low, high, 0x88)), Lanes(_mm_shuffle_ps(low, high, 0xdd))};
#endif
}

// Each row's words, clipped to bytes.
FILMSTRIP_INLINE void store_rows_as_bytes(uint8_t* to, ptrdiff_t pitch, Words words) {
#ifdef FILMSTRIP_AVX512
  const __m256i bytes = _mm512_cvtusepi16_epi8(_mm512_max_epi16(Raw(words), Raw{}));
  for (int row = 0; row < kRows; ++row) store(to + row * pitch, bytes[row]);
#else
  const Raw bytes = FILMSTRIP_WIDE(packus_epi16)(Raw(words), Raw(words));
  for (int row = 0; row < kRows; ++row) store(to + row * pitch, bytes[2 * row]);
#endif
}

#else  // the same in NEON

FILMSTRIP_INLINE Words shuffle_bytes(Words rows, Words indices) {
  return Words(vqtbl1q_u8(uint8x16_t(rows), uint8x16_t(indices)));
}
FILMSTRIP_INLINE Words interleave_low(Words a, Words b) { return vzip1q_s16(a, b); }
FILMSTRIP_INLINE Words interleave_high(Words a, Words b) { return vzip2q_s16(a, b); }
FILMSTRIP_INLINE Ints dot_words(Words a, Words b) {
  return vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b));
}
FILMSTRIP_INLINE Words dot_bytes(Words bytes, Words weights) {
  return (bytes & 255) * (Words(UnsignedWords(weights) << 8) >> 8) +
         Words(UnsignedWords(bytes) >> 8) * (weights >> 8);
}
FILMSTRIP_INLINE Words pack_words(Ints low, Ints high) {
  return vqmovn_high_s32(vqmovn_s32(low), high);
}
FILMSTRIP_INLINE Words add_clipped(Words a, Words b) { return vqaddq_s16(a, b); }
FILMSTRIP_INLINE Row pack_bytes(Row low, Row high) {
  return Row(vqmovun_high_s16(vqmovun_s16(low), high));
}
FILMSTRIP_INLINE Row mean_of_eight(Row bytes) {
  return words((vaddlv_u8(vget_low_u8(uint8x16_t(bytes))) + 4) >> 3);
}

template <int kLane>
FILMSTRIP_INLINE Words repeat_lane(Words rows) {
  return Words(vdupq_laneq_u32(Lanes(rows), kLane));
}

FILMSTRIP_INLINE void transpose_rows(Lanes* four) {
  const uint32x4x2_t even = vzipq_u32(four[0], four[2]), odd = vzipq_u32(four[1], four[3]);
  for (int i = 0; i < 2; ++i) {
    four[2 * i] = vzip1q_u32(even.val[i], odd.val[i]);
    four[2 * i + 1] = vzip2q_u32(even.val[i], odd.val[i]);
  }
}

FILMSTRIP_INLINE Lanes shift_left(Lanes lanes, Lanes counts) {
  return vshlq_u32(lanes, Ints(counts));
}
FILMSTRIP_INLINE Lanes shift_right(Lanes lanes, Lanes counts) {
  return vshlq_u32(lanes, Ints(-counts));
}

FILMSTRIP_INLINE Alternate load_alternate(const void* from) {
  const Lanes low = load<Lanes>(from),
              high = load<Lanes>(static_cast<const char*>(from) + sizeof(Lanes));
  return {vuzp1q_u32(low, high), vuzp2q_u32(low, high)};
}

FILMSTRIP_INLINE void store_rows_as_bytes(uint8_t* to, ptrdiff_t, Words words) {
  vst1_u8(to, vqmovun_s16(words));
}

#endif

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
