// Loads the kernels that are embedded in the core, and launches them. Their source is in kernels/.
#pragma once

#include <string>

#include "base/span.h"
#include "cuda/driver.h"
#include "steps/mixing.h"
#include "steps/step.h"

namespace filmstrip::cuda {

// What built the kernels, such as "CUDA 12.9", and for which GPUs. Empty in a build without them.
std::string kernel_compiler();
std::string kernel_architectures();

// The context must be current for each call, and for its destruction.
class Kernels {
 public:
  // `compute_capability` is the GPU's, as 10 * major + minor.
  explicit Kernels(int compute_capability);

  // The arrays are in device memory. No tile is larger than `width` x `height`.
  void place_tiles(Surface surface, const Placement* placements, size_t count, int width,
                   int height, StreamHandle stream) const;
  void copy_tiles(const TileCopy* copies, size_t count, int width, int height,
                  StreamHandle stream) const;
  // `warps` share a filter and a geometry, and `sent` is their copy on the device.
  void warp(Span<Warp> warps, const Warp* sent, StreamHandle stream) const;
  // `scratch` is the first of the blocks'.
  void run_chains(const steps::Chain* chains, int count, steps::Scratch scratch, int blocks,
                  StreamHandle stream) const;
  void mix(steps::Mix mix, StreamHandle stream) const;

 private:
  Owned<ModuleHandle> module_;
  FunctionHandle place_tiles_, copy_tiles_, run_chains_, mix_;
  std::vector<FunctionHandle> aligned_, oblique_;  // by filter
};

}  // namespace filmstrip::cuda
