// The kernel to compare with: each thread runs the plain reference for one pixel.
#include "warp/sampling.h"

extern "C" __global__ void baseline(const filmstrip::Warp* __restrict__ warps) {
  const filmstrip::Warp& warp = warps[blockIdx.z];
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x < warp.output.width && y < warp.output.height) filmstrip::warp_pixel(warp, x, y);
}
