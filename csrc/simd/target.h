// Compiles one piece of source for several instruction sets.
//
// Note [Targets]
// A kernel is a header, and each instruction set has a small source file that defines
// FILMSTRIP_AVX2 or FILMSTRIP_AVX512 (or neither) and then includes it. The header puts its code
// in namespace FILMSTRIP_TARGET, between FILMSTRIP_BEGIN_TARGET and FILMSTRIP_END_TARGET, and its
// includes before those. A compiler flag would be simpler, but would also apply to the standard
// library's inline functions, of which the linker keeps any one copy for the whole module.
// For the same reason a target's tables are constexpr: initialisers run on every processor.
//
// With neither, vectors have 128 bits, and need only what every processor of its kind has. The
// decoder's lanes need more than that of x86, such as a shift by a count for each lane. So its
// 128-bit form is a target of its own, FILMSTRIP_NARROW: NEON on Arm, and on x86 the like
// instructions of AVX2, with which that form can be tested and timed there.
#pragma once

#if defined(FILMSTRIP_AVX512)
#define FILMSTRIP_TARGET avx512
#define FILMSTRIP_FEATURES \
  "avx2,bmi,bmi2,f16c,fma,lzcnt,movbe,popcnt,avx512f,avx512bw,avx512cd,avx512dq,avx512vl"
#elif defined(FILMSTRIP_AVX2)
#define FILMSTRIP_TARGET avx2
#define FILMSTRIP_FEATURES "avx2,bmi,bmi2,f16c,fma,lzcnt,movbe,popcnt"
#elif defined(FILMSTRIP_NARROW)
#define FILMSTRIP_TARGET narrow
#ifdef __x86_64__
#define FILMSTRIP_FEATURES "avx2,bmi,bmi2,f16c,fma,lzcnt,movbe,popcnt"
#endif
#else
#define FILMSTRIP_TARGET portable
#endif

#define FILMSTRIP_PRAGMA_AS_IS(text) _Pragma(#text)
#define FILMSTRIP_PRAGMA(text) FILMSTRIP_PRAGMA_AS_IS(text)

#if !defined(FILMSTRIP_FEATURES)
#define FILMSTRIP_BEGIN_TARGET
#define FILMSTRIP_END_TARGET
#elif defined(__clang__)
#define FILMSTRIP_BEGIN_TARGET \
  FILMSTRIP_PRAGMA(            \
      clang attribute push(__attribute__((target(FILMSTRIP_FEATURES))), apply_to = function))
#define FILMSTRIP_END_TARGET FILMSTRIP_PRAGMA(clang attribute pop)
#else
#define FILMSTRIP_BEGIN_TARGET \
  FILMSTRIP_PRAGMA(GCC push_options) FILMSTRIP_PRAGMA(GCC target(FILMSTRIP_FEATURES))
#define FILMSTRIP_END_TARGET FILMSTRIP_PRAGMA(GCC pop_options)
#endif

// For steps of a kernel, whose state must stay in registers.
#define FILMSTRIP_INLINE [[gnu::always_inline]] inline
