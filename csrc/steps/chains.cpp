#include "steps/chains.h"

#include <algorithm>
#include <string>

#include "base/errors.h"

namespace filmstrip::steps {
namespace {

// Gathers count a plane's bytes in an int32.
constexpr int64_t kMaxArea = 1 << 28;
// A weight of a blur that moves no value by a thousandth of a level.
constexpr float kNegligibleWeight = 0x1p-20f;

// How many numbers each operation reads, at least.
constexpr int kCounts[] = {2, 2, 1, 2, 0, 12, 6, 0, 1, 1, 1, 4,
                           8, 7, 9, 2, 0, 0,  1, 1, 1, 4, 4, 12};
static_assert(std::size(kCounts) == static_cast<size_t>(Operation::kWarp) + 1);

void set_size(Canvas& canvas, size_t sample, int64_t width, int64_t height) {
  if (std::min(width, height) < 1 || std::max(width, height) > kMaxOutputSide ||
      width * height > kMaxArea) {
    const std::string text = "per-batch steps take images with sides from 1 to " +
                             std::to_string(kMaxOutputSide) + " and at most " +
                             std::to_string(kMaxArea) + " pixels, not " + std::to_string(width) +
                             "x" + std::to_string(height);
    throw SampleError(sample, text.c_str());
  }
  canvas.width = static_cast<int>(width), canvas.height = static_cast<int>(height);
}

// Row `row` of a planned step, without its size.
Step step_of(const PlannedStep& planned, size_t row) {
  Step step = planned.common;
  const uint8_t operation = planned.operations[row];
  if (operation >= std::size(kCounts) || step.count < kCounts[operation]) {
    throw std::logic_error("a step has an unknown operation, or too few numbers");
  }
  step.operation = static_cast<Operation>(operation);
  if (step.operation == Operation::kWarp) step.filter = oblique_filter(step.filter);
  if (step.operation == Operation::kBlurDown || step.operation == Operation::kBlurAcross) {
    const float* weights = planned.numbers + row * planned.common.count;
    while (step.count > 1 && std::abs(weights[step.count - 1]) < kNegligibleWeight) --step.count;
  }
  return step;
}

size_t bytes_of(const Step& step) { return sizeof step + step.count * sizeof(float); }

}  // namespace

Chains::Chains(Span<int64_t> sizes, Span<bool> bytes, Span<PlannedStep> steps)
    : inputs_(bytes.size()), starts_(size() + 1) {
  for (const PlannedStep& planned : steps) {
    for (size_t row = 0; row < planned.samples.size(); ++row) {
      if (static_cast<size_t>(planned.samples[row]) >= size()) {
        throw std::logic_error("a step names a sample that does not exist");
      }
      starts_[planned.samples[row] + 1] += bytes_of(step_of(planned, row));
    }
  }
  for (size_t i = 0; i < size(); ++i) {
    inputs_[i] = readable_canvas(bytes[i], 0, 0, nullptr);
    set_size(inputs_[i], i, sizes[2 * i], sizes[2 * i + 1]);
    starts_[i + 1] += starts_[i];
  }

  steps_.resize(starts_.back());
  results_ = inputs_;
  std::vector<size_t> ends = starts_;
  for (const PlannedStep& planned : steps) {
    for (size_t row = 0; row < planned.samples.size(); ++row) {
      const size_t sample = planned.samples[row];
      Step step = step_of(planned, row);
      Canvas& result = results_[sample];
      if (sets_size(step.operation)) {
        if (!planned.sizes) throw std::logic_error("a step lacks its sizes");
        const auto& [width, height] = planned.sizes[row];
        set_size(result, sample, step.operation == Operation::kResizeDown ? result.width : width,
                 step.operation == Operation::kResizeAcross ? result.height : height);
      }
      step.width = result.width, step.height = result.height;
      const float* numbers = planned.numbers + row * planned.common.count;
      if (!std::all_of(numbers, numbers + step.count, [](float n) { return std::isfinite(n); })) {
        throw SampleError(sample, "a transform's parameters must be finite in float32");
      }
      memcpy(&steps_[ends[sample]], &step, sizeof step);
      if (step.count > 0) {
        memcpy(&steps_[ends[sample] + sizeof step], numbers, step.count * sizeof(float));
      }
      ends[sample] += bytes_of(step);
    }
  }
}

Chain Chains::chain(size_t sample, const Canvas& output) const {
  const Canvas& result = results_.at(sample);
  if (result.width != output.width || result.height != output.height) {
    throw std::logic_error("a sample's steps do not end at the size of its output");
  }
  const auto at = [&](size_t i) {
    return reinterpret_cast<const Step*>(steps_.data() + starts_[i]);
  };
  return {inputs_[sample], output, at(sample), at(sample + 1)};
}

size_t scratch_room(const Chain& chain) {
  size_t room = 0;
  for (Pass pass(chain, {nullptr, 0}); pass.end != chain.end; pass.advance()) {
    room = std::max(room, room_for(pass.output));
  }
  return room;
}

}  // namespace filmstrip::steps
