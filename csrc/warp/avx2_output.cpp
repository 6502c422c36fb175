// Casts finished rows to the output's type and stores them in its layout.
#include "warp/avx2.h"
#ifdef __x86_64__

#include <algorithm>

namespace filmstrip::avx2 {
namespace {

FILMSTRIP_AVX2 __m128i narrow(__m256i words) {
  return _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
}

FILMSTRIP_AVX2 __m128i to_bfloat16(__m256 values) {
  const __m256i bits = _mm256_castps_si256(values);
  const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  const __m256i half = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7fff));
  return narrow(_mm256_srli_epi32(_mm256_add_epi32(bits, half), 16));
}

// Sixteen bytes of output, from as many floats as that takes.
template <Element kElement>
FILMSTRIP_AVX2 __m128i cast(const float* values) {
  if constexpr (kElement == Element::kFloat32) {
    return _mm_castps_si128(_mm_loadu_ps(values));
  } else if constexpr (kElement == Element::kFloat16) {
    return _mm256_cvtps_ph(_mm256_loadu_ps(values), _MM_FROUND_TO_NEAREST_INT);
  } else if constexpr (kElement == Element::kBfloat16) {
    return to_bfloat16(_mm256_loadu_ps(values));
  } else {
    const __m256i low = _mm256_cvtps_epi32(clamp(_mm256_loadu_ps(values), 0, 255));
    const __m256i high = _mm256_cvtps_epi32(clamp(_mm256_loadu_ps(values + kLanes), 0, 255));
    return _mm_packus_epi16(narrow(low), narrow(high));
  }
}

// A batch is far larger than the caches, so its lines are written without being fetched first.
template <Element kElement>
FILMSTRIP_AVX2 void store(const float* values, size_t count, uint8_t* to) {
  const size_t size = element_bytes(kElement), step = sizeof(__m128i) / size;
  size_t i = 0;
  for (; i < count && reinterpret_cast<uintptr_t>(to + i * size) % sizeof(__m128i); ++i) {
    store_element(kElement, to, i, values[i]);
  }
  for (; i + step <= count; i += step) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + i * size), cast<kElement>(values + i));
  }
  for (; i < count; ++i) store_element(kElement, to, i, values[i]);
}

FILMSTRIP_AVX2 void store(const Warp& warp, const float* values, size_t count, size_t index) {
  uint8_t* to = static_cast<uint8_t*>(warp.output) + index * element_bytes(warp.element);
  switch (warp.element) {
    case Element::kUint8:
      return store<Element::kUint8>(values, count, to);
    case Element::kFloat16:
      return store<Element::kFloat16>(values, count, to);
    case Element::kBfloat16:
      return store<Element::kBfloat16>(values, count, to);
    case Element::kFloat32:
      return store<Element::kFloat32>(values, count, to);
  }
}

// Each plane is shuffled so that its values already stand in the lanes where they will end up.
FILMSTRIP_AVX2 void interleave(const float* planes, int stride, int count, float* to) {
  constexpr int kFrom0 = 0b01001001, kFrom1 = 0b10010010, kFrom2 = 0b00100100;  // every third lane
  for (int x = 0; x < count; x += kLanes, to += 3 * kLanes) {
    const __m256 r = _mm256_permutevar8x32_ps(_mm256_loadu_ps(planes + x),
                                              _mm256_setr_epi32(0, 3, 6, 1, 4, 7, 2, 5));
    const __m256 g = _mm256_permutevar8x32_ps(_mm256_loadu_ps(planes + stride + x),
                                              _mm256_setr_epi32(5, 0, 3, 6, 1, 4, 7, 2));
    const __m256 b = _mm256_permutevar8x32_ps(_mm256_loadu_ps(planes + 2 * stride + x),
                                              _mm256_setr_epi32(2, 5, 0, 3, 6, 1, 4, 7));
    _mm256_storeu_ps(to, _mm256_blend_ps(_mm256_blend_ps(r, g, kFrom1), b, kFrom2));
    _mm256_storeu_ps(to + kLanes, _mm256_blend_ps(_mm256_blend_ps(r, g, kFrom2), b, kFrom0));
    _mm256_storeu_ps(to + 2 * kLanes, _mm256_blend_ps(_mm256_blend_ps(r, g, kFrom0), b, kFrom1));
  }
}

}  // namespace

OutputRow::OutputRow(const Warp& warp)
    : warp_(warp), stride_(whole_vectors(warp.width) + kLanes), values_(6 * stride_) {}

// Streamed stores are not ordered by the lock that announces the finished warp.
OutputRow::~OutputRow() { _mm_sfence(); }

void OutputRow::fill(int first, int last) {
  for (int c = 0; c < 3; ++c) std::fill(channel(c) + first, channel(c) + last, warp_.fill[c]);
}

void OutputRow::write(int y) {
  if (warp_.channels_last) {
    interleave(channel(0), stride_, warp_.width, channel(3));
    store(warp_, channel(3), 3 * warp_.width, output_index(warp_, 0, 0, y));
  } else {
    for (int c = 0; c < 3; ++c) store(warp_, channel(c), warp_.width, output_index(warp_, c, 0, y));
  }
}

}  // namespace filmstrip::avx2

#endif
