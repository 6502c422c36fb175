// Noise and erasing. See Note [One arithmetic].
#pragma once

#include "steps/numbers.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::steps::FILMSTRIP_TARGET {

// For x strictly between -1 and 1. The coefficients are from M. Giles, "Approximating the erfinv
// function" (2010).
template <typename V>
FILMSTRIP_MATH V inverse_erf(V x) {
  const V logarithm = log_2((1.0f - x) * (1.0f + x)), w = logarithm * -0.693147181f;
  const V middle =
      polynomial(multiply_add(logarithm, -0.693147181f, -2.5f), all<V>(2.81022636e-08f),
                 3.43273939e-07f, -3.5233877e-06f, -4.39150654e-06f, 0.00021858087f,
                 -0.00125372503f, -0.00417768164f, 0.246640727f, 1.50140941f);
  const V tails = polynomial(square_root(magnitude(w)) - 3.0f, all<V>(-0.000200214257f),
                             0.000100950558f, 0.00134934322f, -0.00367342844f, 0.00573950773f,
                             -0.0076224613f, 0.00943887047f, 1.00167406f, 2.83297682f);
  return (w < 5.0f ? middle : tails) * x;
}

// Standard normal noise. A generator's stream would depend on the device, so each value is a hash
// of its place, with the multipliers of MurmurHash3's finaliser. `source` holds two keys, in halves
// of 16 bits, and how many channels differ.
template <typename V>
FILMSTRIP_MATH V normal(const Step& step, const float* source, int channel, const Pixel<V>& pixel) {
  const uint32_t first_key = to_integer(source[0]) | to_integer(source[1]) << 16;
  const uint32_t second_key = to_integer(source[2]) | to_integer(source[3]) << 16;
  const uint32_t row = (source[4] > 1 ? channel * step.height : 0) + pixel.y;
  auto bits = to_integer(pixel.x) + (row * step.width + first_key);
  bits = (bits ^ bits >> 16) * 0x85ebca6bu + second_key;
  bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
  const V uniform = from_signed((bits & 0xffffff00u) | 0x80u) * 0x1p-31f;  // odd, so never 1
  return inverse_erf(uniform) * 1.41421356f;
}

template <typename V>
FILMSTRIP_MATH V truncated(V value) {
  return from_signed(to_integer(clamp(value, -1e9f, 1e9f)));
}

template <typename V>
FILMSTRIP_MATH void add_noise(const Step& step, Pixel<V>& pixel) {
  const float *const numbers = step.numbers(), white = step.white();
  for (int c = 0; c < 3; ++c) {
    const V noise =
        multiply_add(normal(step, numbers + 3, c, pixel), numbers[1] * white, numbers[0] * white);
    const V sum = pixel.rgb[c] + (step.bytes ? truncated(noise) : noise);
    pixel.rgb[c] = numbers[2] != 0 ? clamp(sum, 0, white) : wrapped(step, sum);
  }
}

// The pixels that a step which is not spatial can change.
FILMSTRIP_MATH Box<int> reach_of(const Step& step) {
  if (step.operation != Operation::kErase && step.operation != Operation::kEraseWithNoise) {
    return {0, 0, step.width, step.height};
  }
  int sides[4];
  for (int i = 0; i < 4; ++i)
    sides[i] = clamp(step.numbers()[i], 0, i % 2 ? step.height : step.width);
  return {sides[0], sides[1], sides[2], sides[3]};
}

template <typename V>
FILMSTRIP_MATH void erase(const Step& step, Pixel<V>& pixel) {
  const float *const box = step.numbers(), *const with = box + 4;
  if (pixel.y < box[1] || pixel.y >= box[3]) return;
  for (int c = 0; c < 3; ++c) {
    const V value =
        step.operation == Operation::kErase ? all<V>(with[c]) : normal(step, with, c, pixel);
    pixel.rgb[c] = pixel.x >= box[0] && pixel.x < box[2] ? wrapped(step, value) : pixel.rgb[c];
  }
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
