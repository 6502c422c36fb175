// Turns the steps that were planned for a batch into a chain for each sample.
#pragma once

#include <vector>

#include "base/span.h"
#include "steps/step.h"

namespace filmstrip::steps {

// One step of some samples, as arrays with a row for each of them. Borrowed.
struct PlannedStep {
  Span<int64_t> samples;
  const uint8_t* operations;
  const int64_t (*sizes)[2];  // of the results, if the operation sets them
  const float* numbers;
  Step common;  // but for its operation and size
};

// The steps of one view of a batch.
class Chains {
 public:
  // `sizes` has the width and height of each input, and `bytes` says of each whether it is bytes.
  // Throws SampleError.
  Chains(Span<int64_t> sizes, Span<bool> bytes, Span<PlannedStep> steps);

  size_t size() const { return inputs_.size(); }
  // Its input has no pixels yet, and its steps are this object's. `output` must have their size.
  Chain chain(size_t sample, const Canvas& output) const;

 private:
  std::vector<Canvas> inputs_, results_;
  std::vector<size_t> starts_;  // of each sample's steps, and the end of the last
  Bytes steps_;
};

// How large each of a chain's two scratch areas must be.
size_t scratch_room(const Chain& chain);

}  // namespace filmstrip::steps
