// The shape of the kernels' blocks, on which they and the code that launches them must agree.
#pragma once

namespace filmstrip::kernels {

// A thread's x is its output column, so a row of threads stores to consecutive addresses.
constexpr int kBlockWidth = 32, kBlockHeight = 8, kBlockThreads = kBlockWidth * kBlockHeight;

// A thread of the aligned warp writes a band of this many rows, so its block writes a square.
constexpr int kBandRows = kBlockWidth / kBlockHeight;

// The threads that share a chain. It is a power of two, for the sums that they make together.
constexpr int kChainThreads = 512;

}  // namespace filmstrip::kernels
