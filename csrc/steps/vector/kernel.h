// Defines one target's kernel for chains. See Note [Targets].
//
// A pass makes one row at a time, as floats that stay in the first cache while each step goes over
// them.
#pragma once

#include "steps/cpu.h"
#include "steps/tones.h"
#include "steps/vector/measuring.h"
#include "steps/vector/sources.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::steps::FILMSTRIP_TARGET {

inline void apply_to_row(const Step& step, const Measurement& measured, int y, OutputRow& row) {
  const Box<int> reach = reach_of(step);
  if (y < reach.y0 || y >= reach.y1) return;
  float* const planes[] = {row.channel(0), row.channel(1), row.channel(2)};
  for (int x = reach.x0 / kLanes * kLanes; x < reach.x1; x += kLanes) {
    Pixel<Floats> pixel{{}, columns_from(x), y};
    for (int c = 0; c < 3; ++c) pixel.rgb[c] = read<Floats>(planes[c] + x);
    apply(step, measured, pixel);
    for (int c = 0; c < 3; ++c) simd::store(planes[c] + x, pixel.rgb[c]);
  }
}

template <typename Source>
void run_rows(const Pass& pass, Source&& source) {
  Measurement measured;
  measure(*pass.first, pass.input, measured);
  const Step* const first = is_spatial(pass.first->operation) ? pass.first->next() : pass.first;
  OutputRow row(pass.output);
  for (int y = 0; y < pass.output.height; ++y) {
    source.make(y, row);
    for (const Step* step = first; step != pass.end; step = step->next()) {
      apply_to_row(*step, measured, y, row);
    }
    row.write(y);
  }
}

inline void run_pass(const Pass& pass) {
  const Step& step = *pass.first;
  const Canvas& input = pass.input;
  switch (step.operation) {
    case Operation::kWarp:
    case Operation::kSharpen:
      return run_rows(pass, WarpedOrSharpened{step, input});
    case Operation::kBlurDown:
    case Operation::kResizeDown:
      return input.element == Element::kUint8 ? run_rows(pass, FilteredDown<uint8_t>(step, input))
                                              : run_rows(pass, FilteredDown<float>(step, input));
    case Operation::kBlurAcross:
      return run_rows(pass, BlurredAcross(step, input));
    case Operation::kResizeAcross:
      return run_rows(pass, ResizedAcross(step, input));
    default:
      return run_rows(pass, Unchanged{input});
  }
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET

namespace filmstrip::steps::FILMSTRIP_TARGET {

void run(const Chain& chain, Scratch scratch) {
  note_run(Kernel::kSteps, simd::kInstructionSet);
  Pass pass(chain, scratch);
  do run_pass(pass);
  while (pass.advance());
}

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
