// Two vectors that act as one of twice the width.
//
// A pair gives a processor two independent chains of instructions, which take little longer than
// one where each step waits for the step before. It also stands in for a width that a target lacks.
// Functions and operators apply to each half, and an argument that is no pair goes to both.
#pragma once

#include <type_traits>

#include "simd/masks.h"
#include "simd/words.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::simd::FILMSTRIP_TARGET {

template <typename Half>
struct Pair {
  // A 32-bit lane. This is slow unless the pair is in memory anyway.
  FILMSTRIP_INLINE uint32_t& operator[](int lane) {
    return reinterpret_cast<uint32_t*>(this)[lane];
  }
  FILMSTRIP_INLINE uint32_t operator[](int lane) const {
    return reinterpret_cast<const uint32_t*>(this)[lane];
  }

  Half first, second;
};

template <typename Half>
FILMSTRIP_INLINE Pair<Half> pair_of(Half first, Half second) {
  return {first, second};
}

template <typename T>
inline constexpr bool kIsPair = false;
template <typename Half>
inline constexpr bool kIsPair<Pair<Half>> = true;
template <typename... Arguments>
using IfAnyPair = std::enable_if_t<(kIsPair<Arguments> || ...)>;

template <bool kSecond, typename T>
FILMSTRIP_INLINE auto half_of(T value) {
  if constexpr (kIsPair<T>) {
    return kSecond ? value.second : value.first;
  } else {
    return value;
  }
}

// Makes a function, which must be declared already, take pairs.
#define FILMSTRIP_FOR_PAIRS(function)                                                              \
  template <typename... Arguments, typename = IfAnyPair<Arguments...>>                             \
  FILMSTRIP_INLINE auto function(Arguments... arguments) {                                         \
    return pair_of(function(half_of<false>(arguments)...), function(half_of<true>(arguments)...)); \
  }

#define FILMSTRIP_OPERATOR_FOR_PAIRS(sign)                                               \
  template <typename A, typename B, typename = IfAnyPair<A, B>>                          \
  FILMSTRIP_INLINE auto operator sign(A a, B b) {                                        \
    return pair_of(half_of<false>(a) sign half_of<false>(b),                             \
                   half_of<true>(a) sign half_of<true>(b));                              \
  }                                                                                      \
  template <typename Half, typename B>                                                   \
  FILMSTRIP_INLINE void operator sign## = (Pair<Half> & a, B b) {                        \
    a.first = a.first sign half_of<false>(b), a.second = a.second sign half_of<true>(b); \
  }

FILMSTRIP_OPERATOR_FOR_PAIRS(+)
FILMSTRIP_OPERATOR_FOR_PAIRS(-)
FILMSTRIP_OPERATOR_FOR_PAIRS(*)
FILMSTRIP_OPERATOR_FOR_PAIRS(&)
FILMSTRIP_OPERATOR_FOR_PAIRS(|)
FILMSTRIP_OPERATOR_FOR_PAIRS(^)
FILMSTRIP_OPERATOR_FOR_PAIRS(<<)
FILMSTRIP_OPERATOR_FOR_PAIRS(>>)

FILMSTRIP_FOR_PAIRS(add_clipped)
FILMSTRIP_FOR_PAIRS(add_where)
FILMSTRIP_FOR_PAIRS(at_least)
FILMSTRIP_FOR_PAIRS(dot_bytes)
FILMSTRIP_FOR_PAIRS(dot_words)
FILMSTRIP_FOR_PAIRS(equal)
FILMSTRIP_FOR_PAIRS(has_bit)
FILMSTRIP_FOR_PAIRS(interleave_high)
FILMSTRIP_FOR_PAIRS(interleave_low)
FILMSTRIP_FOR_PAIRS(leading_zeros)
FILMSTRIP_FOR_PAIRS(less)
FILMSTRIP_FOR_PAIRS(min)
FILMSTRIP_FOR_PAIRS(nonzero)
FILMSTRIP_FOR_PAIRS(pack_words)
FILMSTRIP_FOR_PAIRS(select)
FILMSTRIP_FOR_PAIRS(shift_left)
FILMSTRIP_FOR_PAIRS(shift_right)
FILMSTRIP_FOR_PAIRS(shuffle_bytes)
FILMSTRIP_FOR_PAIRS(subtract_where)
FILMSTRIP_FOR_PAIRS(where)

template <size_t kCount, typename Half>
FILMSTRIP_INLINE auto look_up(const uint32_t (&table)[kCount], Pair<Half> indices) {
  return pair_of(look_up(table, indices.first), look_up(table, indices.second));
}

template <typename Half>
FILMSTRIP_INLINE bool any(Pair<Half> masks) {
  return any(masks.first | masks.second);
}

template <typename Half>
FILMSTRIP_INLINE uint32_t bits_of(Pair<Half> masks) {
  return bits_of(masks.first) | bits_of(masks.second) << kLanes;
}

template <typename Half>
FILMSTRIP_INLINE uint32_t or_of_lanes(Pair<Half> lanes) {
  return or_of_lanes(lanes.first | lanes.second);
}

// `load` and `store` would copy a pair as a whole, in pieces of the compiler's choosing.
template <typename Vectors>
FILMSTRIP_INLINE Vectors load_halves(const void* from) {
  if constexpr (kIsPair<Vectors>) {
    using Half = decltype(Vectors::first);
    return {load<Half>(from), load<Half>(static_cast<const char*>(from) + sizeof(Half))};
  } else {
    return load<Vectors>(from);
  }
}

template <typename Half>
FILMSTRIP_INLINE void store(void* to, Pair<Half> pair) {
  store(to, pair.first), store(static_cast<char*>(to) + sizeof(Half), pair.second);
}

}  // namespace filmstrip::simd::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
