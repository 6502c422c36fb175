// The operations on one pixel. They follow torchvision's arithmetic. See Note [One arithmetic].
#pragma once

#include "steps/measuring.h"
#include "steps/noise.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::steps::FILMSTRIP_TARGET {

// The first number is the pixel's own weight, and the second that of `other`.
template <typename V>
FILMSTRIP_MATH void blend(const Step& step, Pixel<V>& pixel, V other) {
  other *= step.numbers()[1];
  for (V& value : pixel.rgb) value = truncated(step, multiply_add(value, step.numbers()[0], other));
}

// HSV's hue is a place on the hexagon of colours with the same highest and lowest channel. Its
// distance from red is a sum of the channels, which spares the usual six cases.
template <typename V>
FILMSTRIP_MATH void turn_hue(const Step& step, Pixel<V>& pixel) {
  const V red = pixel.rgb[0], green = pixel.rgb[1], blue = pixel.rgb[2];
  const V low = min(min(red, green), blue), chroma = max(max(red, green), blue) - low;
  const V sixths = clamp((green + blue - red - low + chroma) / max(chroma, all<V>(1e-12f)), 0, 3);
  const V hue = green < blue ? -sixths : sixths;
  const float primaries[] = {0, 1.0f / 3, 2.0f / 3};
  for (int c = 0; c < 3; ++c) {
    const V apart = multiply_add(hue, 1.0f / 6, step.numbers()[0] - primaries[c]);
    const V closeness = multiply_add(magnitude(apart - round_even(apart)), -6.0f, 2.0f);
    pixel.rgb[c] = rounded(step, multiply_add(clamp(closeness, 0, 1), chroma, low));
  }
}

// Adds to HSV's saturation and value. A grey has no hue, so it stays grey.
template <typename V>
FILMSTRIP_MATH void shift_hsv(const Step& step, Pixel<V>& pixel) {
  const V red = pixel.rgb[0], green = pixel.rgb[1], blue = pixel.rgb[2], tiny = all<V>(1e-12f);
  const V high = max(max(red, green), blue), chroma = high - min(min(red, green), blue);
  const V saturation = clamp(chroma / max(high, tiny) + step.numbers()[0], 0, 1);
  const V value =
      clamp(multiply_add(all<V>(step.numbers()[1]), step.white(), high), 0, step.white());
  const V stretch = value * saturation / max(chroma, tiny);
  for (V& each : pixel.rgb) each = rounded(step, multiply_add(each - high, stretch, value));
}

template <typename V>
FILMSTRIP_MATH void multiply_by_matrix(const Step& step, Pixel<V>& pixel) {
  const Pixel<V> given = pixel;
  for (int c = 0; c < 3; ++c) {
    const float* row = step.numbers() + 4 * c;
    V sum = all<V>(row[3] * step.white());
    for (int i = 0; i < 3; ++i) sum = multiply_add(given.rgb[i], row[i], sum);
    pixel.rgb[c] = rounded(step, clamp(sum, 0, step.white()));
  }
}

template <typename V>
FILMSTRIP_MATH V lift_shadows(const Step& step, V value) {
  const V lifted = multiply_add(all<V>(step.numbers()[0]), step.white(), value);
  return rounded(step, clamp(value < step.white() / 2 ? lifted : value, 0, step.white()));
}

template <typename V>
FILMSTRIP_MATH V posterize(const Step& step, V value) {
  const float levels = step.numbers()[0], range = step.bytes ? 256 : 1;
  return clamp(round_down(value * (levels / range)), 0, levels - 1) * (range / levels);
}

template <typename V>
FILMSTRIP_MATH V apply_gamma(const Step& step, int channel, V value) {
  const float exponent = step.numbers()[channel], gain = step.numbers()[3];
  value = value > 0.0f ? exp_2(log_2(value / step.white()) * exponent) : V{};
  if (gain != 1) value = clamp(value * gain, 0, 1);
  return step.bytes ? round_down(value * kJustUnder256) : value;
}

template <typename V>
FILMSTRIP_MATH V autocontrast(const Step& step, float low, float high, V value) {
  return truncated(step, low == high ? value : (value - low) * step.white() / (high - low));
}

// Runs any step that is not spatial.
template <typename V>
FILMSTRIP_MATH void apply(const Step& step, const Measurement& measured, Pixel<V>& pixel) {
  const float* const numbers = step.numbers();
  V* const rgb = pixel.rgb;
  switch (step.operation) {
    case Operation::kBrightness:
      return blend(step, pixel, V{});
    case Operation::kSaturation:
      return blend(step, pixel, grey_of(step, pixel));
    case Operation::kContrast:
      return blend(step, pixel, all<V>(measured.mean_grey));
    case Operation::kHue:
      return turn_hue(step, pixel);
    case Operation::kShiftHsv:
      return shift_hsv(step, pixel);
    case Operation::kMatrix:
      return multiply_by_matrix(step, pixel);
    case Operation::kNoise:
      return add_noise(step, pixel);
    case Operation::kErase:
    case Operation::kEraseWithNoise:
      return erase(step, pixel);
    case Operation::kGrey:
      rgb[0] = rgb[1] = rgb[2] = rounded(step, grey_of(step, pixel));
      return;
    case Operation::kRescale:
      for (int c = 0; c < 3; ++c) {
        rgb[c] = wrapped(step, multiply_add(rgb[c], numbers[c], numbers[3 + c]));
      }
      return;
    case Operation::kInvert:
      for (V& value : pixel.rgb) value = step.white() - value;
      return;
    case Operation::kSolarize:
      for (V& value : pixel.rgb) value = value >= numbers[0] ? step.white() - value : value;
      return;
    case Operation::kLiftShadows:
      for (V& value : pixel.rgb) value = lift_shadows(step, value);
      return;
    case Operation::kPosterize:
      for (V& value : pixel.rgb) value = posterize(step, value);
      return;
    case Operation::kGamma:
      for (int c = 0; c < 3; ++c) rgb[c] = apply_gamma(step, c, rgb[c]);
      return;
    case Operation::kAutocontrast:
      for (int c = 0; c < 3; ++c) {
        rgb[c] = autocontrast(step, measured.low[c], measured.high[c], rgb[c]);
      }
      return;
    case Operation::kEqualize:
      for (int c = 0; c < 3; ++c) rgb[c] = look_up(measured.levels[c], level_of(step, rgb[c]));
      return;
    default:
      return;
  }
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
