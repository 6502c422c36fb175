// The two CUDA kernels. A thread's x is its output column, so a warp's stores are consecutive.
// They use no shared memory and no barriers, which lets the tests run this source on the host.
#include "warp/sampling.h"

using filmstrip::Placement;
using filmstrip::Surface;
using filmstrip::Warp;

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

// Runs warp blockIdx.z. A thread writes one output pixel.
extern "C" __global__ void warp_pictures(const Warp* __restrict__ warps) {
  const Warp& warp = warps[blockIdx.z];
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < warp.width && y < warp.height) filmstrip::warp_pixel(warp, x, y);
}
