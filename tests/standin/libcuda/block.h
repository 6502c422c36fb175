// CUDA C++ on the host: the words that kernels use, and blocks of threads that meet at barriers.
#pragma once

#include <algorithm>
#include <functional>

namespace standin {

struct Dim3 {
  unsigned x, y, z;
};

// Runs every thread of the block at blockIdx. Each goes as far as its next barrier before another
// starts, so a barrier that is missing gives wrong pixels every time.
void run_block(const std::function<void()>& thread);

// Returns whether any thread of the block voted for it.
bool barrier(bool vote);

}  // namespace standin

inline standin::Dim3 gridDim, blockIdx, blockDim, threadIdx;
inline void __syncthreads() { standin::barrier(false); }
inline int __syncthreads_or(int vote) { return standin::barrier(vote); }
inline void atomicAdd(unsigned* number, unsigned more) { *number += more; }
using std::max, std::min;

#define __global__
#define __device__
#define __launch_bounds__(...)
// Blocks run one at a time. As on a GPU, each finds what the last one left.
#define __shared__ static
