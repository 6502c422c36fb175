// The widest vectors of the target. The compiler gives them their operators. See Note [Targets].
#pragma once

#ifdef __x86_64__
// GCC 12 warns of the vectors that its own intrinsics leave undefined.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/instruction_set.h"
#include "simd/target.h"

#if defined(FILMSTRIP_AVX512)
#define FILMSTRIP_WIDE(name) _mm512_##name
#elif defined(FILMSTRIP_AVX2)
#define FILMSTRIP_WIDE(name) _mm256_##name
#else
#define FILMSTRIP_WIDE(name) _mm_##name
#endif

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

// kLanes is how many 32-bit numbers a vector holds.
#if defined(FILMSTRIP_AVX512)
constexpr InstructionSet kInstructionSet = InstructionSet::kAvx512;
constexpr int kLanes = 16;
#elif defined(FILMSTRIP_AVX2)
constexpr InstructionSet kInstructionSet = InstructionSet::kAvx2;
constexpr int kLanes = 8;
#else
constexpr InstructionSet kInstructionSet = InstructionSet::kPortable;
constexpr int kLanes = 4;
#endif

using Raw [[gnu::vector_size(4 * kLanes)]] = long long;
using Words [[gnu::vector_size(4 * kLanes)]] = int16_t;
using UnsignedWords [[gnu::vector_size(4 * kLanes)]] = uint16_t;
using Ints [[gnu::vector_size(4 * kLanes)]] = int32_t;
using Lanes [[gnu::vector_size(4 * kLanes)]] = uint32_t;
using Floats [[gnu::vector_size(4 * kLanes)]] = float;

template <typename Vector>
FILMSTRIP_INLINE Vector load(const void* from) {
  Vector vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

template <typename Vector>
FILMSTRIP_INLINE void store(void* to, Vector vector) {
  std::memcpy(to, &vector, sizeof vector);
}

// The lanes at these places of `a` followed by `b`. GCC 11 has only its own builtin for it.
template <int... kPlace, typename Vector>
FILMSTRIP_INLINE Vector from_places(Vector a, Vector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, kPlace...);
#else
  return __builtin_shuffle(a, b, decltype(a == b){kPlace...});
#endif
}

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
