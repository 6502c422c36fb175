// The two planes of a picture, as the warp kernels read them.
#pragma once

#include "warp/sampling.h"

namespace filmstrip::kernels {

struct Luma {
  static constexpr int kChannels = 1;
  static __device__ int first(const Taps& taps) { return taps.first; }
  static __device__ int last(const Taps& taps) { return taps.last; }
  static __device__ const uint8_t* at(const Picture& picture, int x, int y) {
    return picture.luma(x, y);
  }
};

struct Chroma {
  static constexpr int kChannels = 2;
  static __device__ int first(const Taps& taps) { return taps.chroma_first(); }
  static __device__ int last(const Taps& taps) { return taps.chroma_last(); }
  static __device__ const uint8_t* at(const Picture& picture, int x, int y) {
    return picture.chroma(x, y);
  }
};

// A row's taps are read in groups, which leaves no loop over columns for a small filter. Groups are
// filled up with weights of zero, and may reach into another row or into kPictureSlack.
constexpr int kGroup = 4;

// One channel of a group of taps, weighted and summed.
template <typename Plane, int kTaps>
__device__ float weigh(const float (&weights)[kTaps], const uint8_t* samples) {
  float sum = 0;
  for (int i = 0; i < kTaps; ++i) sum += weights[i] * samples[i * Plane::kChannels];
  return sum;
}

}  // namespace filmstrip::kernels
