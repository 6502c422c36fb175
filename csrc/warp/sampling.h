// The arithmetic of the warp. `warp_pixel` is the plain reference; the SIMD and CUDA kernels take
// their weights from `Taps`, and are tested against it.
//
// Coordinates run along pixel edges: pixel i covers [i, i + 1) and its centre is i + 0.5.
#pragma once

#include <cmath>
#include <cstdint>

#include "warp/canvas.h"
#include "warp/picture.h"

namespace filmstrip {

enum class Filter : uint8_t { kNearest, kBilinear, kBicubic };

// Rotated or in perspective, a filter can be wide in both axes for every output pixel. Beyond this
// shrink it stops widening, which bounds the work. Axis-aligned warps have no such limit.
constexpr float kMaxObliqueShrink = 32;

// Whole-number ratios put centres exactly on pixel edges; rounding must not pick the side.
constexpr float kNearestNudge = 1.0f / 1024;

// One view of one sample.
struct Warp {
  Picture picture;
  float homography[9];  // output to image, row-major
  float shrink[2];      // image pixels to an output pixel, in x and y, at least 1
  Box<int> window;      // the filter reads nothing outside it, as if the image had been cropped
  Box<float> visible;   // an output pixel whose centre lands outside it gets `fill`
  float colour[3][4];   // (Y, Cb, Cr, 1) to RGB, which is then clamped to 0..255
  float gain[3];        // the output is RGB * gain + offset
  float offset[3];
  float fill[3];  // written as it is
  Filter filter;
  bool local_shrink;  // in perspective `shrink` is worked out for each pixel
  Canvas output;
};

template <typename T>
FILMSTRIP_SHARED T clamped(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}

// The pixels [first, last) that one output pixel reads along one axis, weighted as by PIL's resize.
class Taps {
 public:
  Taps() = default;
  // The window is [low, high), in an image `extent` pixels long.
  FILMSTRIP_SHARED Taps(Filter filter, float centre, float shrink, int low, int high, int extent)
      : filter_(filter),
        centre_(clamped(centre, static_cast<float>(low), static_cast<float>(high))),
        step_(1 / shrink),
        chroma_extent_((extent + 1) / 2) {
    if (filter == Filter::kNearest) {
      first = clamped(static_cast<int>(centre_ + kNearestNudge), low, high - 1);
      last = first + 1;
    } else {
      const float reach = filter == Filter::kBicubic ? 2 * shrink : shrink;
      first = static_cast<int>(fmaxf(centre_ - reach + 0.5f, static_cast<float>(low)));
      last = static_cast<int>(fminf(centre_ + reach + 0.5f, static_cast<float>(high)));
    }
  }

  // From the centre to pixel i, in steps of the output.
  FILMSTRIP_SHARED float distance(int i) const { return fabsf(i + 0.5f - centre_) * step_; }

  // Not normalised: divide by the sum over the taps.
  FILMSTRIP_SHARED float weight(int i) const {
    if (i < first || i >= last) return 0;
    if (filter_ == Filter::kNearest) return 1;
    const float d = distance(i);
    if (filter_ == Filter::kBilinear) return fmaxf(1 - d, 0.0f);
    if (d < 1) return (1.5f * d - 2.5f) * d * d + 1;
    return d < 2 ? ((2.5f - 0.5f * d) * d - 4) * d + 2 : 0;
  }

  // Chroma is centred and enlarged bilinearly, as in JPEG: a pixel takes 3/4 of its own chroma
  // sample and 1/4 of the nearer neighbour. Folding that into the weights saves a pass.
  FILMSTRIP_SHARED int chroma_first() const { return first > 0 ? (first - 1) / 2 : 0; }
  FILMSTRIP_SHARED int chroma_last() const {
    return last / 2 < chroma_extent_ ? last / 2 + 1 : chroma_extent_;
  }
  FILMSTRIP_SHARED float chroma_weight(int j) const {
    const int before = j > 0 ? 2 * j - 1 : 0;
    const int after = j + 1 < chroma_extent_ ? 2 * j + 2 : 2 * j + 1;
    return 0.75f * (weight(2 * j) + weight(2 * j + 1)) + 0.25f * (weight(before) + weight(after));
  }

  int first, last;

 private:
  Filter filter_;
  float centre_, step_;
  int chroma_extent_;
};

// Row `row` of the homography applied to the centre of an output pixel. Explicit fused
// multiply-adds give the same bits on every device, so all agree on which tiles are read.
FILMSTRIP_SHARED float project(const Warp& warp, int row, int x, int y) {
  const float* h = warp.homography + 3 * row;
  return fmaf(h[0], x + 0.5f, fmaf(h[1], y + 0.5f, h[2]));
}

// Where the centre of an output pixel lands in the image.
struct Landing {
  float u, v, depth;
  bool visible;
};

FILMSTRIP_SHARED Landing land(const Warp& warp, int x, int y) {
  const float depth = project(warp, 2, x, y);
  const float u = project(warp, 0, x, y) / depth;
  const float v = project(warp, 1, x, y) / depth;
  const Box<float>& box = warp.visible;
  return {u, v, depth, depth > 0 && u >= box.x0 && u < box.x1 && v >= box.y0 && v < box.y1};
}

FILMSTRIP_SHARED Taps taps_across(const Warp& warp, float u, float shrink) {
  return {warp.filter, u, shrink, warp.window.x0, warp.window.x1, warp.picture.width};
}

FILMSTRIP_SHARED Taps taps_down(const Warp& warp, float v, float shrink) {
  return {warp.filter, v, shrink, warp.window.y0, warp.window.y1, warp.picture.height};
}

// How fast image coordinate `axis`, now at `position`, moves per output pixel.
FILMSTRIP_SHARED float shrink_at(const Warp& warp, int axis, float position, float depth) {
  if (!warp.local_shrink) return warp.shrink[axis];
  const float* h = warp.homography;
  const float dx = h[3 * axis] - position * h[6];
  const float dy = h[3 * axis + 1] - position * h[7];
  return fminf(fmaxf(sqrtf(dx * dx + dy * dy) / depth, 1.0f), kMaxObliqueShrink);
}

struct YCbCr {
  float y, cb, cr;
};

FILMSTRIP_SHARED YCbCr resample(const Picture& picture, const Taps& across, const Taps& down) {
  YCbCr sum{0, 0, 0};
  float total = 0;
  for (int y = down.first; y < down.last; ++y) {
    const uint8_t* luma = picture.luma(across.first, y);
    float row = 0, row_total = 0;
    for (int x = across.first; x < across.last; ++x) {
      const float weight = across.weight(x);
      row += weight * *luma++;
      row_total += weight;
    }
    sum.y += down.weight(y) * row;
    total += down.weight(y) * row_total;
  }
  for (int y = down.chroma_first(); y < down.chroma_last(); ++y) {
    const uint8_t* pair = picture.chroma(across.chroma_first(), y);
    float cb = 0, cr = 0;
    for (int x = across.chroma_first(); x < across.chroma_last(); ++x, pair += 2) {
      const float weight = across.chroma_weight(x);
      cb += weight * pair[0];
      cr += weight * pair[1];
    }
    sum.cb += down.chroma_weight(y) * cb;
    sum.cr += down.chroma_weight(y) * cr;
  }
  return {sum.y / total, sum.cb / total, sum.cr / total};
}

FILMSTRIP_SHARED float shade(const Warp& warp, int channel, const YCbCr& pixel) {
  const float* m = warp.colour[channel];
  const float value = m[0] * pixel.y + m[1] * pixel.cb + m[2] * pixel.cr + m[3];
  return clamped(value, 0.0f, 255.0f) * warp.gain[channel] + warp.offset[channel];
}

FILMSTRIP_SHARED void warp_pixel(const Warp& warp, int x, int y) {
  const auto [u, v, depth, inside] = land(warp, x, y);
  YCbCr pixel{};
  if (inside) {
    pixel = resample(warp.picture, taps_across(warp, u, shrink_at(warp, 0, u, depth)),
                     taps_down(warp, v, shrink_at(warp, 1, v, depth)));
  }
  for (int channel = 0; channel < 3; ++channel) {
    store_element(warp.output.element, warp.output.pixels, warp.output.index(channel, x, y),
                  inside ? shade(warp, channel, pixel) : warp.fill[channel]);
  }
}

}  // namespace filmstrip
