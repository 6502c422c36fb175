// The AVX2 warp kernels, and the last stage that they share: colour, cast and store.
#pragma once
#ifdef __x86_64__

#include <immintrin.h>

#include <vector>

#include "warp/sampling.h"

// Marks functions one by one. A compiler flag would also reach the inline functions of shared
// headers, and the linker could then hand those copies to a processor without AVX2.
#define FILMSTRIP_AVX2 __attribute__((target("avx2,fma,f16c")))

namespace filmstrip::avx2 {

constexpr int kLanes = 8;

// Separable, for warps whose rows and columns are the image's.
FILMSTRIP_AVX2 void warp_aligned(const Warp& warp);
// Eight output pixels at a time, for any homography.
FILMSTRIP_AVX2 void warp_oblique(const Warp& warp);

constexpr int whole_vectors(int count) { return (count + kLanes - 1) / kLanes * kLanes; }

FILMSTRIP_AVX2 inline __m256 splat(float value) { return _mm256_set1_ps(value); }

FILMSTRIP_AVX2 inline __m256 clamp(__m256 value, float low, float high) {
  return _mm256_min_ps(_mm256_max_ps(value, splat(low)), splat(high));
}

// The vector form of `filmstrip::shade`.
FILMSTRIP_AVX2 inline __m256 shade(const Warp& warp, int channel, __m256 y, __m256 cb, __m256 cr) {
  const float* m = warp.colour[channel];
  __m256 value = _mm256_fmadd_ps(splat(m[0]), y, splat(m[3]));
  value = _mm256_fmadd_ps(splat(m[1]), cb, value);
  value = _mm256_fmadd_ps(splat(m[2]), cr, value);
  return _mm256_fmadd_ps(clamp(value, 0, 255), splat(warp.gain[channel]),
                         splat(warp.offset[channel]));
}

// One output row as floats, a plane a channel, on its way to the warp's type and layout.
class OutputRow {
 public:
  explicit OutputRow(const Warp& warp);
  FILMSTRIP_AVX2 ~OutputRow();

  // A vector may be stored at any column of the row, even the last.
  float* channel(int index) { return &values_[index * stride_]; }
  void fill(int first, int last);
  FILMSTRIP_AVX2 void write(int y);

 private:
  const Warp& warp_;
  int stride_;
  std::vector<float> values_;  // three planes, then room for them interleaved
};

}  // namespace filmstrip::avx2

#endif
