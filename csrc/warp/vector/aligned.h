// The warp for crops, resizes and flips, whose output rows and columns are the image's.
#pragma once

#include "warp/vector/bands.h"
#include "warp/vector/rows.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::warp::FILMSTRIP_TARGET {

// From about this shrink on, bands are quicker than rows.
constexpr float kShrinkForBands = 1.75f;

// Whether each output pixel is just one of the picture's, under any filter.
inline bool only_moves(const Warp& warp) {
  const float* h = warp.homography;
  return warp.picture.rgb && std::abs(h[0]) == 1 && std::abs(h[4]) == 1 &&
         h[2] == std::rint(h[2]) && h[5] == std::rint(h[5]);
}

struct PictureRow {
  FILMSTRIP_INLINE void operator()(int x, Floats* values) const {
    for (int c = 0; c < 3; ++c) values[c] = to_floats(widen<1>(red + c * plane_bytes + x));
  }

  const uint8_t* red;
  size_t plane_bytes;
};

inline void move_pixels(const Warp& warp, AlignedOutput& output) {
  const bool mirrored = warp.homography[0] < 0;
  const int left = project(warp, 0, mirrored ? output.across.end - 1 : output.across.begin, 0);
  for (int y = 0; y < output.down.count(); ++y) {
    const int row = project(warp, 1, 0, output.down.begin + y);
    output.shade_row(PictureRow{warp.picture.at(0, left, row), warp.picture.plane_bytes()});
    if (mirrored) output.reverse_row();
    output.write_row(y);
  }
}

inline void warp_aligned(const Warp& warp) {
  AlignedOutput output(warp);
  if (output.blank()) return;
  if (only_moves(warp)) return move_pixels(warp, output);
  const Axis across = weigh(warp, output.across, false), down = weigh(warp, output.down, true);
  const bool shrinks = std::max(warp.shrink[0], warp.shrink[1]) >= kShrinkForBands;
  (shrinks ? warp_by_bands : warp_by_rows)(warp, across, down, output);
}

}  // namespace filmstrip::warp::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
