// Chains and mixing on the GPU.
#pragma once

#include "cuda/kernels/blocks.h"
#include "steps/mixing.h"
#include "steps/plain.h"

namespace filmstrip::kernels {

struct Block {
  static constexpr int kSize = kChainThreads;
  static __device__ int rank() { return threadIdx.x; }
  static __device__ void meet() { __syncthreads(); }
  static __device__ void count(uint32_t& number) { atomicAdd(&number, 1u); }
};

// A block runs whole chains, with barriers between their passes, so one launch serves any chains.
// `scratch` is the first block's, and the others' follow it.
__device__ inline void run_chains(const steps::Chain* chains, int count, steps::Scratch scratch) {
  __shared__ steps::portable::Shared<Block> shared;
  scratch.memory += 2 * scratch.room * blockIdx.x;
  for (int i = blockIdx.x; i < count; i += gridDim.x) {
    steps::portable::run_chain(chains[i], scratch, shared);
  }
}

// A thread takes one place of channel blockIdx.z through the whole batch.
template <typename Value>
__device__ void mix(const steps::Mix& mix) {
  const int x = mix.box.x0 + blockIdx.x * kBlockWidth + threadIdx.x;
  const int y = mix.box.y0 + blockIdx.y * kBlockHeight + threadIdx.y;
  if (x >= mix.box.x1 || y >= mix.box.y1) return;
  const size_t stride = 3 * mix.first.area();
  Value* place = static_cast<Value*>(mix.first.pixels) + mix.first.index(blockIdx.z, x, y);
  Value before = place[(mix.samples - 1) * stride];
  for (int sample = 0; sample < mix.samples; ++sample, place += stride) {
    const Value own = *place;
    *place = mix.blend(own, before);
    before = own;
  }
}

}  // namespace filmstrip::kernels
