// The warp for any homography: `warp_pixel` on a vector of a row's pixels at once.
#pragma once

#include "warp/vector/output.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::warp::FILMSTRIP_TARGET {

constexpr int kMaxTaps = 4 * static_cast<int>(kMaxObliqueShrink) + 2;

FILMSTRIP_INLINE Floats filter_weight(Filter filter, Floats d) {
  if (filter == Filter::kNearest) return floats(1);
  if (filter == Filter::kBilinear) return max(1 - d, Floats{});
  const Floats near = (1.5f * d - 2.5f) * d * d + 1, far = ((2.5f - 0.5f * d) * d - 4) * d + 2;
  return d < 1 ? near : d < 2 ? far : Floats{};
}

// One plane's taps along one axis. A lane that has fewer than `count` has zeros for the rest.
struct PlaneTaps {
  Ints first, last;  // both inclusive, and counted from the region's edge
  int count;
  Floats weights[kMaxTaps];

  FILMSTRIP_INLINE Ints at(int tap) const { return min(first + tap, last); }
};

// The vector form of `Taps`.
struct AxisTaps {
  FILMSTRIP_INLINE AxisTaps(Filter filter, Floats centre, Floats shrink, int low, int high,
                            int extent, int origin, bool rgb) {
    centre = clamp(centre, low, high);
    Ints first, last;
    if (filter == Filter::kNearest) {
      first = min(truncate(centre + kNearestNudge), ints(high - 1));
      last = first + 1;
    } else {
      const Floats reach = filter == Filter::kBicubic ? 2 * shrink : shrink;
      first = truncate(max(centre - reach + 0.5f, floats(low)));
      last = truncate(min(centre + reach + 0.5f, floats(high)));
    }
    const Floats step = 1 / shrink;
    total = Floats{};
    for (luma.count = 0; bits_of(first + luma.count < last) != 0; ++luma.count) {
      const Ints pixel = first + luma.count;
      const Floats distance = Floats(Ints(to_floats(pixel) + 0.5f - centre) & INT32_MAX);
      total += luma.weights[luma.count] =
          pixel < last ? filter_weight(filter, distance * step) : Floats{};
    }
    luma.first = first - origin;
    luma.last = last - (origin + 1);
    if (!rgb) fold_chroma(first, last, extent, origin);
  }

  // Chroma taps start at (first - 1) / 2, rounded down. The tap before the image's first sample,
  // and any after its last, read that sample instead, which is the reference's rule for edges.
  FILMSTRIP_INLINE void fold_chroma(Ints first, Ints last, int extent, int origin) {
    const Ints even = (first & 1) - 1;
    chroma.count = luma.count / 2 + 2;
    for (int tap = 0; tap <= chroma.count; ++tap) chroma.weights[tap] = Floats{};
    for (int tap = 0; tap < luma.count; ++tap) {
      // The pixel's place among the chroma taps, in halves, is `tap` if first is odd, else one
      // more.
      const Ints weight = Ints(luma.weights[tap]);
      const Floats shares[] = {Floats(weight & ~even), Floats(weight & even)};
      for (int shift = 0; shift < 2; ++shift) {
        const int half = tap + shift;
        chroma.weights[half / 2] += (half % 2 ? 0.25f : 0.75f) * shares[shift];
        chroma.weights[half / 2 + 1] += (half % 2 ? 0.75f : 0.25f) * shares[shift];
      }
    }
    chroma.first = (first - (origin + 1)) >> 1;
    chroma.last = min(last >> 1, ints((extent - 1) / 2)) - origin / 2;
  }

  PlaneTaps luma, chroma;  // the first also serves each plane of an RGB picture
  Floats total;
};

FILMSTRIP_INLINE Floats byte_of(Ints words, int index) {
  return to_floats(words >> 8 * index & 255);
}

FILMSTRIP_INLINE Floats sum_plane(const uint8_t* plane, int pitch, const PlaneTaps& across,
                                  const PlaneTaps& down) {
  Floats sum{};
  for (int y = 0; y < down.count; ++y) {
    const Ints row = down.at(y) * pitch;
    Floats value{};
    for (int x = 0; x < across.count; x += 4) {
      const Ints bytes = gather<1>(plane, row + across.at(x));
      for (int i = 0; i < std::min(4, across.count - x); ++i) {
        value += across.weights[x + i] * byte_of(bytes, i);
      }
    }
    sum += down.weights[y] * value;
  }
  return sum;
}

// Adds to `sums`, which start as zeros.
FILMSTRIP_INLINE void resample(const Picture& picture, const AxisTaps& across, const AxisTaps& down,
                               Floats (&sums)[3]) {
  const int pitch = picture.region.width();
  for (int plane = 0; plane < (picture.rgb ? 3 : 1); ++plane) {
    const uint8_t* bytes = picture.pixels + plane * picture.plane_bytes();
    sums[plane] = sum_plane(bytes, pitch, across.luma, down.luma);
  }
  const uint8_t* chroma = picture.pixels + picture.plane_bytes();
  for (int y = 0; !picture.rgb && y < down.chroma.count; ++y) {
    const Ints row = max(down.chroma.at(y), Ints{}) * pitch;
    Floats cb{}, cr{};
    for (int x = 0; x < across.chroma.count; ++x) {
      const Ints pair = gather<1>(chroma, row + 2 * max(across.chroma.at(x), Ints{}));
      cb += across.chroma.weights[x] * byte_of(pair, 0);
      cr += across.chroma.weights[x] * byte_of(pair, 1);
    }
    sums[1] += down.chroma.weights[y] * cb;
    sums[2] += down.chroma.weights[y] * cr;
  }
  const Floats scale = 1 / (across.total * down.total);
  for (Floats& sum : sums) sum *= scale;
}

FILMSTRIP_INLINE Floats project(const Warp& warp, int row, Floats x, int y) {
  const float* h = warp.homography + 3 * row;
  return multiply_add(floats(h[0]), x, floats(fmaf(h[1], y + 0.5f, h[2])));
}

FILMSTRIP_INLINE Floats shrink_at(const Warp& warp, int axis, Floats position, Floats depth) {
  if (!warp.local_shrink) return floats(warp.shrink[axis]);
  const float* h = warp.homography;
  const Floats dx = h[3 * axis] - position * h[6], dy = h[3 * axis + 1] - position * h[7];
  return clamp(square_root(dx * dx + dy * dy) / depth, 1, kMaxObliqueShrink);
}

inline void warp_vector(const Warp& warp, int x, int y, OutputRow& output) {
  const Floats columns = to_floats(lane_numbers()) + (x + 0.5f);
  const Floats depth = project(warp, 2, columns, y);
  Floats u = project(warp, 0, columns, y) / depth, v = project(warp, 1, columns, y) / depth;
  const Box<float>& visible = warp.visible;
  const Ints inside = (depth > 0) & (columns < floats(warp.output.width)) & (u >= visible.x0) &
                      (u < visible.x1) & (v >= visible.y0) & (v < visible.y1);
  const uint32_t lanes = bits_of(inside);
  if (lanes == 0) return output.fill(x, x + kLanes, warp.fill);

  // The other lanes follow one that is inside, or they would read beyond the decoded region.
  const int leader = __builtin_ctz(lanes);
  u = inside ? u : floats(u[leader]);
  v = inside ? v : floats(v[leader]);
  const Picture& picture = warp.picture;
  const AxisTaps across(warp.filter, u, shrink_at(warp, 0, u, depth), warp.window.x0,
                        warp.window.x1, picture.width, picture.region.x0, picture.rgb);
  const AxisTaps down(warp.filter, v, shrink_at(warp, 1, v, depth), warp.window.y0, warp.window.y1,
                      picture.height, picture.region.y0, picture.rgb);
  Floats pixels[3] = {};
  resample(picture, across, down, pixels);
  shade(warp, pixels);
  for (int c = 0; c < 3; ++c) {
    store(output.channel(c) + x, inside ? pixels[c] : floats(warp.fill[c]));
  }
}

inline void warp_oblique(const Warp& warp) {
  OutputRow output(warp.output);
  for (int y = 0; y < warp.output.height; ++y) {
    for (int x = 0; x < warp.output.width; x += kLanes) warp_vector(warp, x, y, output);
    output.write(y);
  }
}

}  // namespace filmstrip::warp::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
