// Sixteen words, which are a 4x4 block, as two rows: one vector of 256 bits, or a pair of 128.
#pragma once

#include "simd/pairs.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

#if defined(FILMSTRIP_AVX2) || defined(FILMSTRIP_AVX512)

using Sixteen = TwoRows;

FILMSTRIP_INLINE Sixteen twice(Row row) {
  return Sixteen(_mm256_broadcastsi128_si256(__m128i(row)));
}
FILMSTRIP_INLINE Sixteen repeat_int(int value) { return Sixteen(TwoRowsOfInts{} + value); }
FILMSTRIP_INLINE Sixteen repeat_first_word(Row row) {
  return Sixteen(_mm256_broadcastw_epi16(__m128i(row)));
}
FILMSTRIP_INLINE Sixteen swap_rows(Sixteen rows) {
  return Sixteen(_mm256_permute2x128_si256(__m256i(rows), __m256i(rows), 1));
}
// Each 32-bit lane changes places with its neighbour.
FILMSTRIP_INLINE Sixteen swap_lanes(Sixteen rows) {
  return Sixteen(_mm256_shuffle_epi32(__m256i(rows), 0b10'11'00'01));
}
#ifdef FILMSTRIP_AVX512
FILMSTRIP_INLINE Sixteen clip_to_byte(Sixteen rows) {
  return Sixteen(
      _mm256_min_epi16(_mm256_max_epi16(__m256i(rows), __m256i{}), _mm256_set1_epi16(255)));
}
#endif
FILMSTRIP_INLINE Row pack_bytes(Sixteen rows) {
  return pack_bytes(Row(_mm256_castsi256_si128(__m256i(rows))),
                    Row(_mm256_extracti128_si256(__m256i(rows), 1)));
}

#else

using Sixteen = Pair<Row>;

FILMSTRIP_INLINE Sixteen twice(Row row) { return {row, row}; }
FILMSTRIP_INLINE Sixteen repeat_int(int value) { return twice(Row(ints(value))); }
FILMSTRIP_INLINE Sixteen repeat_first_word(Row row) { return twice(words(row[0])); }
FILMSTRIP_INLINE Sixteen swap_rows(Sixteen rows) { return {rows.second, rows.first}; }
FILMSTRIP_INLINE Sixteen swap_lanes(Sixteen rows) {
  const Ints a = Ints(rows.first), b = Ints(rows.second);
  return {Row(Ints{a[1], a[0], a[3], a[2]}), Row(Ints{b[1], b[0], b[3], b[2]})};
}
FILMSTRIP_INLINE Sixteen clip_to_byte(Sixteen rows) {
  return {clip_to_byte(rows.first), clip_to_byte(rows.second)};
}
FILMSTRIP_INLINE Row pack_bytes(Sixteen rows) { return pack_bytes(rows.first, rows.second); }

#endif

FILMSTRIP_INLINE Sixteen load_sixteen(const void* from) { return load_halves<Sixteen>(from); }

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
