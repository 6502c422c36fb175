// Turns one sample's plan into a warp, and finds the pixels that the warp will read.
#pragma once

#include "warp/sampling.h"

namespace filmstrip {

// One view of a batch, as arrays with a row a sample: see python/filmstrip/_warps.py. Borrowed.
struct Plan {
  const double (*homography)[9];
  const int64_t (*window)[4];
  const double (*visible)[4];
  const uint8_t* filter;
  const bool* antialias;
  const double (*colour)[12];
  const double (*tint)[12];
  const double (*bias)[3];
  const double (*scale)[3];
  const double (*fill)[3];
};

// What a warp may read.
struct StoredImage {
  int width, height;  // at full size, which is what a plan counts in
  int levels;
  bool rgb;
  float least_shrink;  // that the warp must still make of a reduced level
};

// It reads the smallest level that serves, which follows from the plan and the image alone. Its
// picture has no region or memory yet. Throws ArgumentError.
Warp make_warp(const Plan& plan, size_t sample, const StoredImage& image, const Canvas& output);

// Whether output rows and columns are image rows and columns.
inline bool is_axis_aligned(const Warp& warp) {
  const float* h = warp.homography;
  return h[1] == 0 && h[3] == 0 && h[6] == 0 && h[7] == 0;
}

// Covers every pixel that the warp reads, through luma or chroma. It may be empty.
Box<int> footprint(const Warp& warp);

}  // namespace filmstrip
