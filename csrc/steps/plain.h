// Runs a chain one pixel at a time. This is the CUDA kernel, where a block's threads share the
// pixels, and with a team of one it is the CPU's plain reference.
//
// A Team has `kSize` members, each with a `rank()`. `meet()` waits for all of them, and `count`
// adds one to a number that they share.
#pragma once

#include "steps/spatial.h"
#include "steps/tones.h"

namespace filmstrip::steps::FILMSTRIP_TARGET {

template <typename Team>
struct Shared {
  Measurement measured;
  uint32_t counts[3][256];
  double sums[Team::kSize];
  float extremes[6][Team::kSize];  // the lowest of each channel, and the lowest of its negative
};

template <typename Team>
FILMSTRIP_MATH void measure(const Step& step, const Canvas& input, Shared<Team>& shared) {
  const int rank = Team::rank();
  for (int i = rank; i < 3 * 256; i += Team::kSize) shared.counts[i / 256][i % 256] = 0;
  Team::meet();

  double sum = 0;
  float extremes[6] = {kBeyondAll, kBeyondAll, kBeyondAll, kBeyondAll, kBeyondAll, kBeyondAll};
  for (size_t place = rank; place < input.area(); place += Team::kSize) {
    const Pixel<float> pixel = read_pixel<float>(input, place);
    if (step.operation == Operation::kContrast) sum += grey_of(step, pixel);
    for (int c = 0; c < 3; ++c) {
      extremes[c] = min(pixel.rgb[c], extremes[c]);
      extremes[3 + c] = min(-pixel.rgb[c], extremes[3 + c]);
      if (step.operation == Operation::kEqualize) {
        Team::count(shared.counts[c][level_of(step, pixel.rgb[c])]);
      }
    }
  }
  shared.sums[rank] = sum;
  for (int i = 0; i < 6; ++i) shared.extremes[i][rank] = extremes[i];
  Team::meet();

  for (int half = Team::kSize / 2; half > 0; half /= 2) {
    if (rank < half) {
      shared.sums[rank] += shared.sums[rank + half];
      for (auto& lowest : shared.extremes) lowest[rank] = min(lowest[rank + half], lowest[rank]);
    }
    Team::meet();
  }
  Measurement& measured = shared.measured;
  if (rank == 0) measured.mean_grey = mean_grey(step, shared.sums[0]);
  for (int c = rank; c < 3; c += Team::kSize) {
    measured.low[c] = shared.extremes[c][0];
    measured.high[c] = -shared.extremes[3 + c][0];
    if (step.operation == Operation::kEqualize)
      equalize(step, shared.counts[c], measured.levels[c]);
  }
  Team::meet();
}

// One channel of the column or row through a pixel.
struct Line {
  const Canvas& canvas;
  Border border;
  size_t start;
  int stride, length, position;

  FILMSTRIP_MATH float at(int index) const {
    return read<float>(canvas, start + static_cast<size_t>(index) * stride);
  }
  FILMSTRIP_MATH float operator()(int distance) const {
    return at(index_within(border, length, position + distance));
  }
};

FILMSTRIP_MATH float filter_line(const Step& step, const Canvas& input, int channel, int x, int y) {
  const bool down =
      step.operation == Operation::kBlurDown || step.operation == Operation::kResizeDown;
  const Line line{input,
                  step.border,
                  input.index(channel, down ? x : 0, down ? 0 : y),
                  down ? input.width : 1,
                  down ? input.height : input.width,
                  down ? y : x};
  if (!sets_size(step.operation)) return blur(step, line);
  const ResizeTaps taps(step, line.position, line.length);
  float sum = 0;
  for (int tap = taps.first; tap < taps.last; ++tap) sum = fuse(line.at(tap), taps.share(tap), sum);
  return rounded(step, sum);
}

FILMSTRIP_MATH void run_pixel(const Pass& pass, const Measurement& measured, int x, int y) {
  const Step* step = pass.first;
  Pixel<float> pixel{{}, static_cast<float>(x), y};
  if (step->operation == Operation::kWarp) {
    warp(*step, pass.input, pixel);
  } else if (step->operation == Operation::kSharpen) {
    sharpen(*step, pass.input, x, pixel);
  } else {
    for (int c = 0; c < 3; ++c) {
      pixel.rgb[c] = is_spatial(step->operation)
                         ? filter_line(*step, pass.input, c, x, y)
                         : read<float>(pass.input, pass.input.index(c, x, y));
    }
  }
  for (; step != pass.end; step = step->next()) apply(*step, measured, pixel);
  const Canvas& output = pass.output;
  for (int c = 0; c < 3; ++c) {
    store_element(output.element, output.pixels, output.index(c, x, y), pixel.rgb[c]);
  }
}

template <typename Team>
FILMSTRIP_MATH void run_chain(const Chain& chain, Scratch scratch, Shared<Team>& shared) {
  Pass pass(chain, scratch);
  do {
    if (is_measured(pass.first->operation)) measure(*pass.first, pass.input, shared);
    const int width = pass.output.width, area = pass.output.area();
    for (int place = Team::rank(); place < area; place += Team::kSize) {
      run_pixel(pass, shared.measured, place % width, place / width);
    }
    Team::meet();
  } while (pass.advance());
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
