// Narrower types for a vector's numbers, and stores that pass the caches by. For AVX2 and AVX-512.
#pragma once

#include "simd/vectors.h"

#ifdef FILMSTRIP_FEATURES
FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

// Both round to nearest.
FILMSTRIP_INLINE Ints round_to_ints(Floats values) {
  return Ints(FILMSTRIP_WIDE(cvtps_epi32)(values));
}
FILMSTRIP_INLINE auto narrow_to_halves(Floats values) {
  return FILMSTRIP_WIDE(cvtps_ph)(values, _MM_FROUND_TO_NEAREST_INT);
}

// The numbers must fit, unsigned.
FILMSTRIP_INLINE auto narrow_to_words(Ints values) {
#ifdef FILMSTRIP_AVX512
  return _mm512_cvtepi32_epi16(Raw(values));
#else
  return _mm_packus_epi32(_mm256_castsi256_si128(Raw(values)),
                          _mm256_extracti128_si256(Raw(values), 1));
#endif
}

FILMSTRIP_INLINE auto narrow_to_bytes(Ints values) {
#ifdef FILMSTRIP_AVX512
  return _mm512_cvtepi32_epi8(Raw(values));
#else
  return _mm_cvtsi128_si64(_mm_packus_epi16(narrow_to_words(values), __m128i{}));
#endif
}

// Writes a cache line without fetching it first. The address must be a multiple of the size.
FILMSTRIP_INLINE void stream(void* to, long long bytes) {
  _mm_stream_si64(static_cast<long long*>(to), bytes);
}
FILMSTRIP_INLINE void stream(void* to, __m128i bytes) {
  _mm_stream_si128(static_cast<__m128i*>(to), bytes);
}
FILMSTRIP_INLINE void stream(void* to, __m256i bytes) {
  _mm256_stream_si256(static_cast<__m256i*>(to), bytes);
}
#ifdef FILMSTRIP_AVX512
FILMSTRIP_INLINE void stream(void* to, __m512i bytes) {
  _mm512_stream_si512(static_cast<__m512i*>(to), bytes);
}
#endif

// Streamed stores are not ordered by locks, so this must come before their result is announced.
FILMSTRIP_INLINE void finish_streaming() { _mm_sfence(); }

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
#endif
