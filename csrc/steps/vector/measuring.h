// Measures a canvas, a vector at a time.
#pragma once

#include "steps/measuring.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::steps::FILMSTRIP_TARGET {

inline float measure_grey(const Step& step, const Canvas& input) {
  using Doubles [[gnu::vector_size(8 * kLanes)]] = double;
  Doubles sums{};
  size_t place = 0;
  for (; place + kLanes <= input.area(); place += kLanes) {
    sums += __builtin_convertvector(grey_of(step, read_pixel<Floats>(input, place)), Doubles);
  }
  double sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += sums[lane];
  for (; place < input.area(); ++place) sum += grey_of(step, read_pixel<float>(input, place));
  return mean_grey(step, sum);
}

inline void measure_range(const Canvas& input, int channel, float& low, float& high) {
  Floats lows = all<Floats>(kBeyondAll), highs = -lows;
  size_t index = channel * input.area();
  const size_t end = index + input.area();
  for (; index + kLanes <= end; index += kLanes) {
    lows = min(read<Floats>(input, index), lows);
    highs = max(read<Floats>(input, index), highs);
  }
  low = kBeyondAll, high = -kBeyondAll;
  for (int i = 0; i < kLanes; ++i) low = min(lows[i], low), high = max(highs[i], high);
  for (; index < end; ++index) {
    low = min(read<float>(input, index), low), high = max(read<float>(input, index), high);
  }
}

// Neighbours are often alike, and a count must wait for the last one of its level. So the three
// channels are counted side by side, and odd pixels apart from even ones.
inline void measure_levels(const Step& step, const Canvas& input, float (&levels)[3][256]) {
  uint32_t counts[2][3][256] = {};
  const size_t area = input.area();
  const auto* const bytes = static_cast<const uint8_t*>(input.pixels);
  for (size_t place = 0; place < area; ++place) {
    for (int c = 0; c < 3; ++c) {
      const size_t index = c * area + place;
      ++counts[place % 2][c][input.element == Element::kUint8
                                 ? bytes[index]
                                 : level_of(step, read<float>(input, index))];
    }
  }
  for (int c = 0; c < 3; ++c) {
    for (int level = 0; level < 256; ++level) counts[0][c][level] += counts[1][c][level];
    equalize(step, counts[0][c], levels[c]);
  }
}

inline void measure(const Step& step, const Canvas& input, Measurement& measured) {
  if (step.operation == Operation::kContrast) measured.mean_grey = measure_grey(step, input);
  if (step.operation == Operation::kEqualize) measure_levels(step, input, measured.levels);
  if (step.operation == Operation::kAutocontrast) {
    for (int c = 0; c < 3; ++c) measure_range(input, c, measured.low[c], measured.high[c]);
  }
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
