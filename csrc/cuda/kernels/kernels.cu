// The kernels' entry points. packaging/kernels.py compiles this file, and cuda/kernels.cpp launches
// them by name.
#include "cuda/kernels/aligned.h"
#include "cuda/kernels/oblique.h"
#include "cuda/kernels/steps.h"

using namespace filmstrip;

// Copies tile blockIdx.z of a surface into the picture store, upright. A thread moves 2x2 pixels.
extern "C" __global__ void place_tiles(Surface surface, const Placement* __restrict__ placements) {
  const Placement& to = placements[blockIdx.z];
  const int x = 2 * (blockIdx.x * blockDim.x + threadIdx.x);
  const int y = 2 * (blockIdx.y * blockDim.y + threadIdx.y);
  if (x >= to.box.width() || y >= to.box.height()) return;

  const size_t column = to.transposed ? y : x;
  const size_t row = blockIdx.z * surface.tile_height + (to.transposed ? x : y);
  const size_t right = to.transposed ? surface.pitch : 1;
  const size_t below = to.transposed ? 1 : surface.pitch;
  const uint8_t* luma = surface.luma + row * surface.pitch + column;
  const uint8_t* pair = surface.chroma + row / 2 * surface.pitch + column;

  const auto put = [](uint8_t* at, uint8_t first, uint8_t second) {
    *reinterpret_cast<uint16_t*>(at) = first | second << 8;
  };
  const int left = to.box.x0 + x, top = to.box.y0 + y;
  put(to.picture.luma(left, top), luma[0], luma[right]);
  put(to.picture.luma(left, top + 1), luma[below], luma[below + right]);
  put(to.picture.chroma(left / 2, top / 2), pair[0], pair[1]);
}

// Copies RGB tile blockIdx.z into the picture store. A thread moves four pixels.
extern "C" __global__ void copy_tiles(const TileCopy* __restrict__ copies) {
  const auto& [from, to] = copies[blockIdx.z];
  const int x = from.region.x0 + 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  const int y = from.region.y0 + blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= from.region.x1 || y >= from.region.y1) return;
  for (int plane = 0; plane < 3; ++plane) {
    *reinterpret_cast<uint32_t*>(to.at(plane, x, y)) =
        *reinterpret_cast<const uint32_t*>(from.at(plane, x, y));
  }
}

// Each of these runs warp blockIdx.z. Room for four blocks on a multiprocessor leaves a thread 64
// registers, with which none spills. The rare filters need a few more.
#define WARP_KERNEL(name, function, blocks)                                    \
  extern "C" __global__ void __launch_bounds__(kernels::kBlockThreads, blocks) \
      name(const Warp* __restrict__ warps) {                                   \
    kernels::function(warps[blockIdx.z]);                                      \
  }

WARP_KERNEL(warp_aligned_nearest, warp_aligned<Filter::kNearest>, 4)
WARP_KERNEL(warp_aligned_bilinear, warp_aligned<Filter::kBilinear>, 4)
WARP_KERNEL(warp_aligned_bicubic, warp_aligned<Filter::kBicubic>, 4)
WARP_KERNEL(warp_aligned_lanczos, warp_aligned<Filter::kLanczos>, 3)
WARP_KERNEL(warp_aligned_box, warp_aligned<Filter::kBox>, 3)
WARP_KERNEL(warp_aligned_area, warp_aligned<Filter::kArea>, 3)
WARP_KERNEL(warp_oblique_nearest, warp_oblique<Filter::kNearest>, 4)
WARP_KERNEL(warp_oblique_bilinear, warp_oblique<Filter::kBilinear>, 4)
WARP_KERNEL(warp_oblique_bicubic, warp_oblique<Filter::kBicubic>, 4)

extern "C" __global__ void __launch_bounds__(kernels::kChainThreads, 1)
    run_chains(const steps::Chain* chains, int count, steps::Scratch scratch) {
  kernels::run_chains(chains, count, scratch);
}

extern "C" __global__ void mix_samples(steps::Mix mix) {
  mix.first.element == Element::kUint8 ? kernels::mix<uint8_t>(mix) : kernels::mix<float>(mix);
}
