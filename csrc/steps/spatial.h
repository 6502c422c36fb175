// The operations that read other pixels than their own. See Note [One arithmetic].
#pragma once

#include "steps/numbers.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::steps::FILMSTRIP_TARGET {

// The pixel that stands for pixel `index` of a line, which may lie beyond its ends.
template <typename V>
FILMSTRIP_MATH V within(Border border, int length, V index) {
  if (border == Border::kReflect || border == Border::kSymmetric) {
    const float repeated = border == Border::kSymmetric;
    const float period = max(2 * (length - 1 + repeated), 1.0f);
    index = multiply_add(round_down(index / period), -period, index);
    index = min(index, period - repeated - index);
  }
  return clamp(index, 0, length - 1);
}

FILMSTRIP_MATH int index_within(Border border, int length, int index) {
  return index >= 0 && index < length ? index : within<float>(border, length, index);
}

// `line(distance)` gives a neighbour. The weights run from the centre outwards.
template <typename Line>
FILMSTRIP_MATH auto blur(const Step& step, const Line& line) {
  auto sum = line(0) * step.numbers()[0];
  for (int distance = 1; distance < step.count; ++distance) {
    sum = multiply_add(line(-distance) + line(distance), step.numbers()[distance], sum);
  }
  return rounded(step, sum);
}

// The pixels that pixel `index` of a resized line reads, of a line of `extent`.
class ResizeTaps : public Taps {
 public:
  FILMSTRIP_MATH ResizeTaps(const Step& step, int index, int extent)
      : ResizeTaps(step.filter, step.numbers(), index, extent) {}

  FILMSTRIP_MATH float share(int tap) const { return weight(tap) / total_; }

 private:
  FILMSTRIP_MATH ResizeTaps(Filter filter, const float* numbers, int index, int extent)
      : Taps(filter, fuse(numbers[2], index + 0.5f, numbers[0]), filter_shrink(filter, numbers[3]),
             clamp(numbers[0], 0, extent - 1), clamp(numbers[1], 1, extent), extent) {
    for (int tap = first; tap < last; ++tap) total_ += weight(tap);
  }

  float total_ = 0;
};

// Blends with PIL's SMOOTH filter, which leaves the outermost pixels alone. `x` is `pixel.x`, or
// the first of its lanes.
template <typename V>
FILMSTRIP_MATH void sharpen(const Step& step, const Canvas& input, int x, Pixel<V>& pixel) {
  const bool inner_row = pixel.y > 0 && pixel.y + 1 < input.height;
  for (int c = 0; c < 3; ++c) {
    const size_t centre = input.index(c, x, pixel.y);
    V value = read<V>(input, centre);
    if (inner_row && input.width > 2) {
      V sum{};
      for (size_t column = centre - 1; column <= centre + 1; ++column) {
        sum += read<V>(input, column - input.width) + read<V>(input, column) +
               read<V>(input, column + input.width);
      }
      const V smooth = rounded(step, multiply_add(value, 4.0f, sum) / 13.0f);
      const V blended = multiply_add(smooth - value, step.numbers()[0], value);
      value = pixel.x > 0.0f && pixel.x < input.width - 1.0f ? blended : value;
    }
    pixel.rgb[c] = min(input.width, input.height) > 2 ? truncated(step, value) : value;
  }
}

// The taps of a warp along one axis.
template <int kTaps, typename V>
struct Neighbours {
  V indices[kTaps], weights[kTaps];

  FILMSTRIP_MATH Neighbours(Border border, int length, V position) {
    const V centre = kTaps == 1 ? position + kNearestNudge : position - 0.5f;
    const V before = round_down(centre), past = centre - before;
    for (int i = 0; i < kTaps; ++i) {
      const float offset = i - (kTaps - 1) / 2;
      indices[i] = within(border, length, before + offset);
      const V d = magnitude(past - offset);
      if constexpr (kTaps == 4) {  // Keys's cubic for a = -3/4, as in torch's `grid_sample`
        weights[i] = i == 1 || i == 2 ? polynomial(d, all<V>(1.25f), -2.25f, 0.0f, 1.0f)
                                      : polynomial(d, all<V>(-0.75f), 3.75f, -6.0f, 3.0f);
      } else {
        weights[i] = kTaps == 2 ? 1.0f - d : all<V>(1.0f);
      }
    }
  }
};

template <int kTaps, typename V>
FILMSTRIP_MATH void interpolate(const Step& step, const Canvas& input, V u, V v, Pixel<V>& pixel) {
  const Neighbours<kTaps, V> across(step.border, input.width, u),
      down(step.border, input.height, v);
  for (int c = 0; c < 3; ++c) {
    V sum{};
    for (int j = 0; j < kTaps; ++j) {
      const auto start = to_integer(down.indices[j]) * static_cast<uint32_t>(input.width);
      V row{};
      for (int i = 0; i < kTaps; ++i) {
        const V value = look_up(input, c, start + to_integer(across.indices[i]));
        row = multiply_add(value, across.weights[i], row);
      }
      sum = multiply_add(row, down.weights[j], sum);
    }
    pixel.rgb[c] = rounded(step, sum);
  }
}

// Samples under a homography, without antialiasing, as PIL's `transform` does.
template <typename V>
FILMSTRIP_MATH void warp(const Step& step, const Canvas& input, Pixel<V>& pixel) {
  V projected[3];
  for (int i = 0; i < 3; ++i) {
    const float* row = step.numbers() + 3 * i;
    projected[i] = multiply_add(pixel.x + 0.5f, row[0], fuse(row[1], pixel.y + 0.5f, row[2]));
  }
  const V depth = projected[2], u = projected[0] / depth, v = projected[1] / depth;
  if (step.filter == Filter::kNearest) interpolate<1>(step, input, u, v, pixel);
  if (step.filter == Filter::kBilinear) interpolate<2>(step, input, u, v, pixel);
  if (step.filter == Filter::kBicubic) interpolate<4>(step, input, u, v, pixel);
  if (step.border != Border::kConstant) return;

  const float width = input.width, height = input.height;
  const auto inside = depth > 0.0f && u >= 0.0f && u < width && v >= 0.0f && v < height;
  for (int c = 0; c < 3; ++c) {
    pixel.rgb[c] = inside ? pixel.rgb[c] : all<V>(wrapped(step, step.numbers()[9 + c]));
  }
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
