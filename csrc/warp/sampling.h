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

// All are PIL's, but for kArea, which is OpenCV's: a pixel weighs as much as the output pixel
// covers of it. Only axis-aligned warps have the last three.
enum class Filter : uint8_t { kNearest, kBilinear, kBicubic, kLanczos, kBox, kArea };
constexpr int kFilters = 6, kObliqueFilters = 3;

// What other warps take for a filter.
FILMSTRIP_SHARED Filter oblique_filter(Filter filter) {
  return filter <= Filter::kBicubic   ? filter
         : filter == Filter::kLanczos ? Filter::kBicubic
                                      : Filter::kBilinear;
}

// Rotated or in perspective, a filter can be wide in both axes for every output pixel. Beyond this
// shrink it stops widening, which bounds the work. Axis-aligned warps have no such limit.
constexpr float kMaxObliqueShrink = 32;

// Whole-number ratios put centres exactly on pixel edges; rounding must not pick the side.
constexpr float kNearestNudge = 1.0f / 1024;

// From three channels and 1 to RGB, which is then clamped to 0..255.
using ColourMatrix = float[3][4];

// One view of one sample.
struct Warp {
  Picture picture;
  float homography[9];  // output to image, row-major
  float shrink[2];      // image pixels to an output pixel, in x and y: see `filter_shrink`
  Box<int> window;      // the filter reads nothing outside it, as if the image had been cropped
  Box<float> visible;   // an output pixel whose centre lands outside it gets `fill`
  ColourMatrix colour;  // from the picture's channels
  float gain[3];        // the output is RGB * gain + offset
  float offset[3];
  float fill[3];  // written as it is
  Filter filter;
  bool local_shrink;  // in perspective `shrink` is worked out for each pixel
  Canvas output;
  // A crop's edges may cut through a reduced level's pixels. This much of the window's outermost
  // ones lies outside the crop, and has no weight. It is zero unless the warp is axis-aligned.
  Box<float> cut = {};
  // The transforms' changes of colour. They follow `colour`'s clamp, as they would a decoder's.
  bool tinted = false;
  ColourMatrix tint = {};
};

template <typename T>
FILMSTRIP_SHARED T clamped(T value, T low, T high) {
  return value < low ? low : value > high ? high : value;
}

// How far a filter is stretched for a warp that shrinks by `shrink`.
FILMSTRIP_SHARED float filter_shrink(Filter filter, float shrink) {
  return fmaxf(shrink, filter == Filter::kArea ? 1.0f / 256 : 1.0f);
}

// sin(pi x), exactly zero at whole numbers, so that a warp that does not resample changes nothing.
FILMSTRIP_SHARED float sin_pi(float x) {
  const float whole = rintf(x), r = x - whole, s = r * r;
  const float sine =
      r * (3.1415927f + s * (-5.1677101f + s * (2.5500695f + s * (-0.5982421f + s * 0.0775604f))));
  return static_cast<int>(whole) & 1 ? -sine : sine;
}

// The pixels [first, last) that one output pixel reads along one axis, weighted as by PIL's resize.
class Taps {
 public:
  Taps() = default;
  // The window is [low, high), in an image `extent` pixels long. See `Warp::cut`.
  FILMSTRIP_SHARED Taps(Filter filter, float centre, float shrink, int low, int high, int extent,
                        float low_cut = 0, float high_cut = 0)
      : filter_(filter),
        centre_(clamped(centre, static_cast<float>(low), static_cast<float>(high))),
        step_(1 / shrink),
        chroma_extent_((extent + 1) / 2) {
    if (filter == Filter::kNearest) {
      first = clamped(static_cast<int>(centre_ + kNearestNudge), low, high - 1);
      last = first + 1;
    } else if (filter == Filter::kBox) {
      const float middle = centre_ + (0.5f + kNearestNudge);
      first = static_cast<int>(clamped<float>(middle - shrink / 2, low, high - 1));
      last = static_cast<int>(clamped<float>(middle + shrink / 2, first + 1, high));
    } else {
      // Fused for certain, so that every device agrees on the taps.
      const float lobes = filter == Filter::kBilinear  ? 1
                          : filter == Filter::kBicubic ? 2
                          : filter == Filter::kLanczos ? 3
                                                       : 0.5f;
      const float width = filter == Filter::kArea ? shrink + 1 : shrink;
      first = static_cast<int>(fmaxf(fmaf(-lobes, width, centre_) + 0.5f, static_cast<float>(low)));
      last = static_cast<int>(fminf(fmaf(lobes, width, centre_) + 0.5f, static_cast<float>(high)));
    }
    first_share_ = first == low ? 1 - low_cut : 1;
    last_share_ = last == high ? 1 - high_cut : 1;
  }

  // From the centre to pixel i, in steps of the output.
  FILMSTRIP_SHARED float distance(int i) const { return fabsf(i + 0.5f - centre_) * step_; }

  // Not normalised: divide by the sum over the taps.
  FILMSTRIP_SHARED float weight(int i) const {
    if (i < first || i >= last) return 0;
    return shape(i) * (i == first ? first_share_ : i == last - 1 ? last_share_ : 1);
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
  FILMSTRIP_SHARED float shape(int i) const {
    if (filter_ == Filter::kNearest || filter_ == Filter::kBox) return 1;
    const float d = distance(i);
    if (filter_ == Filter::kBilinear) return fmaxf(1 - d, 0.0f);
    if (filter_ == Filter::kArea) return clamped(0.5f + (0.5f - d) / step_, 0.0f, 1.0f);
    if (filter_ == Filter::kLanczos) {
      constexpr float kScale = 3 / (3.1415927f * 3.1415927f);
      return d < 1e-4f ? 1 : d < 3 ? kScale * sin_pi(d) * sin_pi(d * (1.0f / 3)) / (d * d) : 0;
    }
    if (d < 1) return (1.5f * d - 2.5f) * d * d + 1;
    return d < 2 ? ((2.5f - 0.5f * d) * d - 4) * d + 2 : 0;
  }

  Filter filter_;
  float centre_, step_, first_share_, last_share_;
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
  return {warp.filter,        u,           shrink,     warp.window.x0, warp.window.x1,
          warp.picture.width, warp.cut.x0, warp.cut.x1};
}

FILMSTRIP_SHARED Taps taps_down(const Warp& warp, float v, float shrink) {
  return {warp.filter,         v,           shrink,     warp.window.y0, warp.window.y1,
          warp.picture.height, warp.cut.y0, warp.cut.y1};
}

// How fast image coordinate `axis`, now at `position`, moves per output pixel.
FILMSTRIP_SHARED float shrink_at(const Warp& warp, int axis, float position, float depth) {
  if (!warp.local_shrink) return warp.shrink[axis];
  const float* h = warp.homography;
  const float dx = h[3 * axis] - position * h[6];
  const float dy = h[3 * axis + 1] - position * h[7];
  return fminf(fmaxf(sqrtf(dx * dx + dy * dy) / depth, 1.0f), kMaxObliqueShrink);
}

// Y, Cb and Cr, or R, G and B.
struct Pixel {
  float channels[3];
};

FILMSTRIP_SHARED Pixel resample(const Picture& picture, const Taps& across, const Taps& down) {
  float sums[3] = {}, total = 0;
  for (int y = down.first; y < down.last; ++y) {
    float row[3] = {}, row_total = 0;
    for (int x = across.first; x < across.last; ++x) {
      const float weight = across.weight(x);
      row[0] += weight * *picture.at(0, x, y);
      if (picture.rgb) {
        row[1] += weight * *picture.at(1, x, y);
        row[2] += weight * *picture.at(2, x, y);
      }
      row_total += weight;
    }
    for (int c = 0; c < 3; ++c) sums[c] += down.weight(y) * row[c];
    total += down.weight(y) * row_total;
  }
  for (int y = down.chroma_first(); !picture.rgb && y < down.chroma_last(); ++y) {
    const uint8_t* pair = picture.chroma(across.chroma_first(), y);
    float cb = 0, cr = 0;
    for (int x = across.chroma_first(); x < across.chroma_last(); ++x, pair += 2) {
      const float weight = across.chroma_weight(x);
      cb += weight * pair[0];
      cr += weight * pair[1];
    }
    sums[1] += down.chroma_weight(y) * cb;
    sums[2] += down.chroma_weight(y) * cr;
  }
  return {{sums[0] / total, sums[1] / total, sums[2] / total}};
}

FILMSTRIP_SHARED Pixel recolour(const ColourMatrix& matrix, const Pixel& pixel) {
  Pixel rgb;
  for (int c = 0; c < 3; ++c) {
    const float *m = matrix[c], *in = pixel.channels;
    rgb.channels[c] = clamped(m[0] * in[0] + m[1] * in[1] + m[2] * in[2] + m[3], 0.0f, 255.0f);
  }
  return rgb;
}

FILMSTRIP_SHARED Pixel shade(const Warp& warp, const Pixel& pixel) {
  Pixel rgb = recolour(warp.colour, pixel);
  if (warp.tinted) rgb = recolour(warp.tint, rgb);
  for (int c = 0; c < 3; ++c) rgb.channels[c] = rgb.channels[c] * warp.gain[c] + warp.offset[c];
  return rgb;
}

FILMSTRIP_SHARED void warp_pixel(const Warp& warp, int x, int y) {
  const auto [u, v, depth, inside] = land(warp, x, y);
  Pixel pixel{warp.fill[0], warp.fill[1], warp.fill[2]};
  if (inside) {
    pixel = shade(warp, resample(warp.picture, taps_across(warp, u, shrink_at(warp, 0, u, depth)),
                                 taps_down(warp, v, shrink_at(warp, 1, v, depth))));
  }
  for (int channel = 0; channel < 3; ++channel) {
    store_element(warp.output.element, warp.output.pixels, warp.output.index(channel, x, y),
                  pixel.channels[channel]);
  }
}

}  // namespace filmstrip
