// What the steps compute with.
//
// Note [One arithmetic]
// Each operation is written once, for a type V that is `float` in CUDA and in the plain reference,
// and a vector of floats in the CPU's fast kernels. Steps round and threshold, which would turn the
// last bit of a sum into a whole level. So every product that is added is an explicit
// `multiply_add`, and no function of a maths library is used: all forms then give the same bits.
// Only the weights of a resize, which are the warp's, may differ in their last one.
#pragma once

#include "simd/target.h"
#include "steps/step.h"

#ifdef __CUDACC__
#define FILMSTRIP_MATH __device__ inline
#else
#include "simd/floats.h"
#define FILMSTRIP_MATH FILMSTRIP_INLINE
#endif

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::steps::FILMSTRIP_TARGET {

// Both give `b` if `a` is not a number.
FILMSTRIP_MATH float min(float a, float b) { return a < b ? a : b; }
FILMSTRIP_MATH float max(float a, float b) { return a > b ? a : b; }
FILMSTRIP_MATH float round_down(float value) { return floorf(value); }
FILMSTRIP_MATH float round_even(float value) { return rintf(value); }
FILMSTRIP_MATH float square_root(float value) { return sqrtf(value); }
FILMSTRIP_MATH float fuse(float a, float b, float c) { return fmaf(a, b, c); }
FILMSTRIP_MATH uint32_t to_integer(float value) { return static_cast<int>(value); }
FILMSTRIP_MATH float from_signed(uint32_t value) { return static_cast<int>(value); }
FILMSTRIP_MATH uint32_t to_bits(float value) { return float_bits(value); }
FILMSTRIP_MATH float from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}
FILMSTRIP_MATH float look_up(const float* table, uint32_t index) { return table[index]; }
FILMSTRIP_MATH float look_up(const uint8_t* table, uint32_t index) { return table[index]; }
FILMSTRIP_MATH void read_into(float& value, const float* from) { value = *from; }
FILMSTRIP_MATH void read_into(float& value, const uint8_t* from) { value = *from; }

#ifndef __CUDACC__
namespace simd = filmstrip::simd::FILMSTRIP_TARGET;
using simd::Floats, simd::Ints, simd::kLanes, simd::Lanes;
using simd::max, simd::min, simd::round_down, simd::round_even, simd::square_root;

FILMSTRIP_MATH Floats fuse(Floats a, Floats b, Floats c) { return simd::multiply_add(a, b, c); }
FILMSTRIP_MATH Lanes to_integer(Floats values) { return Lanes(simd::truncate(values)); }
FILMSTRIP_MATH Floats from_signed(Lanes values) { return simd::to_floats(Ints(values)); }
FILMSTRIP_MATH Lanes to_bits(Floats values) { return Lanes(values); }
FILMSTRIP_MATH Floats from_bits(Lanes bits) { return Floats(bits); }
FILMSTRIP_MATH Floats look_up(const float* table, Lanes indices) {
  return simd::pick<0>(table, Ints(indices));
}
FILMSTRIP_MATH Floats look_up(const uint8_t* table, Lanes indices) {
  return simd::to_floats(simd::gather<1>(table, Ints(indices)) & 0xff);
}
FILMSTRIP_MATH void read_into(Floats& values, const float* from) {
  values = simd::load<Floats>(from);
}
FILMSTRIP_MATH void read_into(Floats& values, const uint8_t* from) {
  values = simd::to_floats(simd::widen<1>(from));
}
#endif

// A number in every lane. What is a V already stays as it is.
template <typename V, typename Number>
FILMSTRIP_MATH V all(Number number) {
  return number - V{};
}

template <typename V, typename B, typename C>
FILMSTRIP_MATH V multiply_add(V a, B b, C c) {
  return fuse(a, all<V>(b), all<V>(c));
}

template <typename V>
FILMSTRIP_MATH V clamp(V value, float low, float high) {
  return min(max(value, all<V>(low)), all<V>(high));
}

template <typename V>
FILMSTRIP_MATH V magnitude(V value) {
  return from_bits(to_bits(value) & 0x7fffffffu);
}

// The highest power's coefficient comes first.
template <typename V>
FILMSTRIP_MATH V polynomial(V, V sum) {
  return sum;
}
template <typename V, typename... Floats>
FILMSTRIP_MATH V polynomial(V x, V sum, float next, Floats... rest) {
  return polynomial(x, multiply_add(sum, x, next), rest...);
}

// Of a positive number, by the series of artanh on its mantissa.
template <typename V>
FILMSTRIP_MATH V log_2(V value) {
  const auto exponent = (to_bits(value) - 0x3f3504f3u) & 0xff800000u;  // less the root of 1/2
  const V mantissa = from_bits(to_bits(value) - exponent);
  const V t = (mantissa - 1.0f) / (mantissa + 1.0f);
  const V series = polynomial(t * t, all<V>(1.0f / 9), 1.0f / 7, 1.0f / 5, 1.0f / 3, 1.0f);
  return multiply_add(t * 2.88539008f, series, from_signed(exponent) * 0x1p-23f);
}

template <typename V>
FILMSTRIP_MATH V exp_2(V value) {
  value = clamp(value, -126, 127);
  const V whole = round_even(value), rest = (value - whole) * 0.693147181f;
  const V series = polynomial(rest, all<V>(1.0f / 5040), 1.0f / 720, 1.0f / 120, 1.0f / 24,
                              1.0f / 6, 0.5f, 1.0f, 1.0f);
  return series * from_bits(to_integer(whole + 127.0f) << 23);
}

// The value at this place in memory, or a vector of it and those after it.
template <typename V, typename Value>
FILMSTRIP_MATH V read(const Value* from) {
  V value;
  read_into(value, from);
  return value;
}

template <typename V>
FILMSTRIP_MATH V read(const Canvas& canvas, size_t index) {
  return canvas.element == Element::kUint8
             ? read<V>(static_cast<const uint8_t*>(canvas.pixels) + index)
             : read<V>(static_cast<const float*>(canvas.pixels) + index);
}

// One channel of a canvas at any places, which count pixels from its corner.
template <typename Places>
FILMSTRIP_MATH auto look_up(const Canvas& canvas, int channel, Places places) {
  const size_t plane = channel * canvas.area();
  return canvas.element == Element::kUint8
             ? look_up(static_cast<const uint8_t*>(canvas.pixels) + plane, places)
             : look_up(static_cast<const float*>(canvas.pixels) + plane, places);
}

template <typename V>
struct Pixel {
  V rgb[3];
  V x;
  int y;
};

// The three ways in which torchvision brings a result back to bytes. Floats are not rounded.

template <typename V>
FILMSTRIP_MATH V truncated(const Step& step, V value) {
  value = clamp(value, 0, step.white());
  return step.bytes ? round_down(value) : value;
}

template <typename V>
FILMSTRIP_MATH V rounded(const Step& step, V value) {
  return step.bytes ? clamp(round_even(value), 0, 255) : value;
}

template <typename V>
FILMSTRIP_MATH V wrapped(const Step& step, V value) {
  return step.bytes ? from_signed(to_integer(clamp(value, -1e9f, 1e9f)) & 0xffu) : value;
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
