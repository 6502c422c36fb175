// What contrast, autocontrast and equalize need to know of a whole image.
#pragma once

#include "steps/numbers.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::steps::FILMSTRIP_TARGET {

constexpr float kJustUnder256 = 255.999f;  // 1 times this truncates to 255
constexpr float kBeyondAll = 3.4e38f;

// Only the part that the step needs is set.
struct Measurement {
  float mean_grey;
  float low[3], high[3];
  float levels[3][256];  // what equalize makes of each
};

template <typename V>
FILMSTRIP_MATH V grey_of(const Step& step, const Pixel<V>& pixel) {
  const V of_red = pixel.rgb[0] * (step.grey == Grey::kTruncated ? 0.2989f : 0.299f);
  const V grey = multiply_add(pixel.rgb[2], 0.114f, multiply_add(pixel.rgb[1], 0.587f, of_red));
  if (step.grey == Grey::kExact) return grey;
  return step.grey == Grey::kRounded ? round_even(grey) : round_down(grey);
}

// Sums are doubles, so that their order hardly ever shows in a float.
FILMSTRIP_MATH float mean_grey(const Step& step, double sum) {
  const float mean = sum / (static_cast<double>(step.width) * step.height);
  return step.grey == Grey::kRounded ? round_even(mean) : mean;
}

// A value's place in a histogram of 256 levels.
template <typename V>
FILMSTRIP_MATH auto level_of(const Step& step, V value) {
  return to_integer(clamp(step.bytes ? value : value * kJustUnder256, 0, 255));
}

// PIL's equalisation, in which the highest level that occurs is left out of the count.
FILMSTRIP_MATH void equalize(const Step& step, const uint32_t* counts, float* levels) {
  uint32_t below_highest = 0;
  for (uint32_t level = 0, below = 0; level < 256; below += counts[level++]) {
    if (counts[level] > 0) below_highest = below;
  }
  const uint32_t share = below_highest / 255;
  for (uint32_t level = 0, below = 0; level < 256; below += counts[level++]) {
    const float result = min(share > 0 ? (below + share / 2) / share : level, 255.0f);
    levels[level] = step.bytes ? result : result / 255;
  }
}

template <typename V>
FILMSTRIP_MATH Pixel<V> read_pixel(const Canvas& canvas, size_t place) {
  Pixel<V> pixel{};
  for (int c = 0; c < 3; ++c) pixel.rgb[c] = read<V>(canvas, c * canvas.area() + place);
  return pixel;
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
