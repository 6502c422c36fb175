// The warp for rotations, shears and perspective, where each pixel has weights of its own.
#pragma once

#include "cuda/kernels/blocks.h"
#include "cuda/kernels/output.h"
#include "cuda/kernels/planes.h"

namespace filmstrip::kernels {

// `Taps::weight` for one of the taps, without its branches, on which neighbouring threads disagree.
template <Filter kFilter>
__device__ float weight_of(const Taps& taps, int i) {
  if constexpr (kFilter == Filter::kNearest) return 1;
  if constexpr (kFilter == Filter::kBilinear) return fmaxf(1 - taps.distance(i), 0.0f);
  const float d = fminf(taps.distance(i), 2.0f), beyond = fmaxf(d - 1, 0.0f), within = d - beyond;
  return (1.5f * within - 2.5f) * within * within + 1 - 0.5f * beyond * (d - 2) * (d - 2);
}

struct CbCr {
  float cb, cr;
};

// A pixel's weights across, for a group of columns that starts at an odd one. Such a group takes
// its chroma from three samples, whose weights are sums of its own: see `Taps::chroma_weight`.
template <Filter kFilter>
class ColumnGroup {
 public:
  __device__ ColumnGroup(const Taps& across, int x, int image_width) {
    for (int i = 0; i < kGroup; ++i) {
      const float weight = weight_of<kFilter>(across, x + i);
      luma_[i] = (i > 0 || x >= across.first) && x + i < across.last ? weight : 0;
    }
    total = luma_[0] + luma_[1] + luma_[2] + luma_[3];
    // The samples at a row's ends also stand for those beyond them.
    chroma_[0] = x < 0 ? 0 : x + 1 < image_width ? 0.75f * luma_[0] + 0.25f * luma_[1] : total;
    chroma_[2] = x + 3 < image_width ? 0.25f * luma_[2] + 0.75f * luma_[3] : 0;
    chroma_[1] = total - chroma_[0] - chroma_[2];
  }

  // These weigh the group's samples in one row.
  __device__ float luma(const uint8_t* at) const { return weigh<Luma>(luma_, at); }
  __device__ CbCr chroma(const uint8_t* at) const {
    return {weigh<Chroma>(chroma_, at), weigh<Chroma>(chroma_, at + 1)};
  }

  float total;

 private:
  float luma_[kGroup], chroma_[3];
};

// As `resample`, but each weight is worked out once and serves both planes. A row's chroma is a
// blend of the rows of samples above and below it, which change at every odd row.
template <Filter kFilter>
__device__ Pixel resample_ycbcr(const Picture picture, const Taps& across, const Taps& down) {
  float luma_sum = 0, total = 0;
  CbCr sum{};
#pragma unroll 1
  for (int x = (across.first - 1) | 1; x < across.last; x += kGroup) {
    const ColumnGroup<kFilter> columns(across, x, picture.width);
    const uint8_t* luma = picture.luma(x, down.first);
    const uint8_t* chroma = picture.chroma(x >> 1, down.chroma_first());
    CbCr above = columns.chroma(chroma), below = above;
    if (down.first > 0 && ((down.first + 1) & ~1) < picture.height) {
      below = columns.chroma(chroma += picture.pitch());
    }
#pragma unroll 1
    for (int y = down.first;; luma += picture.pitch()) {
      const float weight = weight_of<kFilter>(down, y), lower = weight * (y & 1 ? 0.25f : 0.75f);
      luma_sum += weight * columns.luma(luma);
      sum.cb += (weight - lower) * above.cb;
      sum.cb += lower * below.cb;
      sum.cr += (weight - lower) * above.cr;
      sum.cr += lower * below.cr;
      total += weight * columns.total;
      if (++y >= down.last) break;
      if (y & 1) above = below;
      if (y & 1 && y + 1 < picture.height) below = columns.chroma(chroma += picture.pitch());
    }
  }
  const float scale = 1 / total;
  return {{scale * luma_sum, scale * sum.cb, scale * sum.cr}};
}

template <Filter kFilter>
__device__ Pixel resample_rgb(const Picture picture, const Taps& across, const Taps& down) {
  float sums[3] = {}, total = 0;
#pragma unroll 1
  for (int x = across.first; x < across.last; x += kGroup) {
    const ColumnGroup<kFilter> columns(across, x, picture.width);
    const uint8_t* red = picture.at(0, x, down.first);
#pragma unroll 1
    for (int y = down.first; y < down.last; ++y, red += picture.pitch()) {
      const float weight = weight_of<kFilter>(down, y);
      for (int c = 0; c < 3; ++c) sums[c] += weight * columns.luma(red + c * picture.plane_bytes());
      total += weight * columns.total;
    }
  }
  const float scale = 1 / total;
  return {{scale * sums[0], scale * sums[1], scale * sums[2]}};
}

// A thread writes one pixel.
template <Filter kFilter>
__device__ void warp_oblique(const Warp& warp) {
  const int x = blockIdx.x * kBlockWidth + threadIdx.x, y = blockIdx.y * kBlockHeight + threadIdx.y;
  if (x >= warp.output.width || y >= warp.output.height) return;

  const Landing at = land(warp, x, y);
  Pixel pixel{};
  if (at.visible) {
    const Box<int>& window = warp.window;
    const Taps across(kFilter, at.u, shrink_at(warp, 0, at.u, at.depth), window.x0, window.x1,
                      warp.picture.width);
    const Taps down(kFilter, at.v, shrink_at(warp, 1, at.v, at.depth), window.y0, window.y1,
                    warp.picture.height);
    pixel = warp.picture.rgb ? resample_rgb<kFilter>(warp.picture, across, down)
                             : resample_ycbcr<kFilter>(warp.picture, across, down);
  }
  store(warp, x, y, {shade_or_fill(warp, at.visible, pixel)});
}

}  // namespace filmstrip::kernels
