// What the compiler's operators cannot do with vectors of floats, on every target.
#pragma once

#include <cfenv>
#include <cmath>

#include "simd/vectors.h"

#ifdef __FAST_MATH__
#error "The decoder divides exactly with floats, which -ffast-math would spoil."
#endif

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

FILMSTRIP_INLINE Floats floats(float value) { return value - Floats{}; }
FILMSTRIP_INLINE Ints ints(int value) { return value + Ints{}; }
FILMSTRIP_INLINE Floats to_floats(Ints values) { return __builtin_convertvector(values, Floats); }
FILMSTRIP_INLINE Ints min(Ints a, Ints b) { return a < b ? a : b; }
FILMSTRIP_INLINE Ints max(Ints a, Ints b) { return a > b ? a : b; }

FILMSTRIP_INLINE Ints lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<Ints>(kNumbers);
}

#ifdef FILMSTRIP_FEATURES

// Both give `b` if `a` is not a number.
FILMSTRIP_INLINE Floats min(Floats a, Floats b) { return FILMSTRIP_WIDE(min_ps)(a, b); }
FILMSTRIP_INLINE Floats max(Floats a, Floats b) { return FILMSTRIP_WIDE(max_ps)(a, b); }
FILMSTRIP_INLINE Floats square_root(Floats values) { return FILMSTRIP_WIDE(sqrt_ps)(values); }
FILMSTRIP_INLINE Ints truncate(Floats values) { return Ints(FILMSTRIP_WIDE(cvttps_epi32)(values)); }
// With one rounding, which the operators do not promise.
FILMSTRIP_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
  return FILMSTRIP_WIDE(fmadd_ps)(a, b, c);
}

// `kMode` is one of the processor's _MM_FROUND_TO_ constants.
template <int kMode>
FILMSTRIP_INLINE Floats round_to(Floats values) {
#ifdef FILMSTRIP_AVX512
  return _mm512_roundscale_ps(values, kMode | _MM_FROUND_NO_EXC);
#else
  return FILMSTRIP_WIDE(round_ps)(values, kMode | _MM_FROUND_NO_EXC);
#endif
}
FILMSTRIP_INLINE Floats round_down(Floats v) { return round_to<_MM_FROUND_TO_NEG_INF>(v); }
FILMSTRIP_INLINE Floats round_even(Floats v) { return round_to<_MM_FROUND_TO_NEAREST_INT>(v); }

// Floats round to nearest while it lives, whatever the program has chosen for this thread.
class NearestRounding {
 public:
  NearestRounding() : before_(_MM_GET_ROUNDING_MODE()) { _MM_SET_ROUNDING_MODE(_MM_ROUND_NEAREST); }
  NearestRounding(const NearestRounding&) = delete;
  ~NearestRounding() { _MM_SET_ROUNDING_MODE(before_); }

 private:
  unsigned before_;
};

#else

FILMSTRIP_INLINE Floats min(Floats a, Floats b) { return a < b ? a : b; }
FILMSTRIP_INLINE Floats max(Floats a, Floats b) { return a > b ? a : b; }
FILMSTRIP_INLINE Floats square_root(Floats values) {
  for (int i = 0; i < kLanes; ++i) values[i] = std::sqrt(values[i]);
  return values;
}
FILMSTRIP_INLINE Ints truncate(Floats values) { return __builtin_convertvector(values, Ints); }
FILMSTRIP_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#ifdef __aarch64__
  return vfmaq_f32(c, a, b);
#else
  for (int i = 0; i < kLanes; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
#endif
}
FILMSTRIP_INLINE Floats round_down(Floats values) {
  for (int i = 0; i < kLanes; ++i) values[i] = std::floor(values[i]);
  return values;
}
FILMSTRIP_INLINE Floats round_even(Floats values) {
  for (int i = 0; i < kLanes; ++i) values[i] = std::rint(values[i]);
  return values;
}

class NearestRounding {
 public:
  NearestRounding() : before_(std::fegetround()) { std::fesetround(FE_TONEAREST); }
  NearestRounding(const NearestRounding&) = delete;
  ~NearestRounding() { std::fesetround(before_); }

 private:
  int before_;
};

#endif

FILMSTRIP_INLINE Floats clamp(Floats values, float low, float high) {
  return min(max(values, floats(low)), floats(high));
}

// A bit for each lane in which a comparison came out true.
FILMSTRIP_INLINE uint32_t bits_of(Ints truths) {
#if defined(FILMSTRIP_AVX512)
  return _mm512_movepi32_mask(Raw(truths));
#elif defined(__x86_64__)
  return FILMSTRIP_WIDE(movemask_ps)(Floats(truths));
#elif defined(__aarch64__)
  return vaddvq_s32(truths & Ints{1, 2, 4, 8});
#else
  return (truths[0] & 1) | (truths[1] & 2) | (truths[2] & 4) | (truths[3] & 8);
#endif
}

// A lane for each unsigned number of `kBytes` bytes.
template <int kBytes>
FILMSTRIP_INLINE Ints widen(const uint8_t* from) {
#if defined(FILMSTRIP_AVX512)
  if constexpr (kBytes == 1) return Ints(_mm512_cvtepu8_epi32(load<__m128i>(from)));
  return Ints(_mm512_cvtepu16_epi32(load<__m256i>(from)));
#elif defined(FILMSTRIP_AVX2)
  if constexpr (kBytes == 1) return Ints(_mm256_cvtepu8_epi32(__m128i{load<long long>(from)}));
  return Ints(_mm256_cvtepu16_epi32(load<__m128i>(from)));
#else
  Ints values{};
  for (int i = 0; i < kLanes; ++i) values[i] = kBytes == 1 ? from[i] : load<uint16_t>(from + 2 * i);
  return values;
#endif
}

// The four bytes at each of `indices` times `kScale` bytes on.
template <int kScale>
FILMSTRIP_INLINE Ints gather(const void* from, Ints indices) {
#if defined(FILMSTRIP_AVX512)
  return Ints(_mm512_i32gather_epi32(Raw(indices), from, kScale));
#elif defined(FILMSTRIP_AVX2)
  return Ints(_mm256_i32gather_epi32(static_cast<const int*>(from), Raw(indices), kScale));
#else
  const auto at = [&](int i) {
    return load<int32_t>(static_cast<const char*>(from) + kScale * indices[i]);
  };
  return Ints{at(0), at(1), at(2), at(3)};
#endif
}

// The floats at `indices`, which lie within `kVectors` vectors, or anywhere if that is 0.
template <int kVectors>
FILMSTRIP_INLINE Floats pick(const float* from, Ints indices) {
#if defined(FILMSTRIP_AVX512)
  if constexpr (kVectors == 1) return _mm512_permutexvar_ps(Raw(indices), load<Floats>(from));
  if constexpr (kVectors == 2) {
    return _mm512_permutex2var_ps(load<Floats>(from), Raw(indices), load<Floats>(from + kLanes));
  }
#elif defined(FILMSTRIP_AVX2)
  if constexpr (kVectors == 1) return _mm256_permutevar8x32_ps(load<Floats>(from), Raw(indices));
  if constexpr (kVectors == 2) {
    return _mm256_blendv_ps(pick<1>(from, indices), pick<1>(from + kLanes, indices),
                            Floats(indices << 28));
  }
#endif
  return Floats(gather<sizeof(float)>(from, indices));
}

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
