// The warp for any homography: `warp_pixel` on eight pixels of a row at once.
#include "warp/avx2.h"
#ifdef __x86_64__

#include <algorithm>

namespace filmstrip::avx2 {
namespace {

constexpr int kMaxTaps = 4 * static_cast<int>(kMaxObliqueShrink) + 2;

FILMSTRIP_AVX2 __m256i ints(int value) { return _mm256_set1_epi32(value); }

FILMSTRIP_AVX2 __m256 less(__m256 a, __m256 b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }

FILMSTRIP_AVX2 __m256 within(__m256 value, float low, float high) {
  return _mm256_andnot_ps(less(value, splat(low)), less(value, splat(high)));
}

FILMSTRIP_AVX2 __m256 select(__m256i mask, __m256 yes, __m256 no) {
  return _mm256_blendv_ps(no, yes, _mm256_castsi256_ps(mask));
}

FILMSTRIP_AVX2 __m256 filter_weight(Filter filter, __m256 d) {
  if (filter == Filter::kNearest) return splat(1);
  if (filter == Filter::kBilinear) return _mm256_max_ps(1 - d, splat(0));
  const __m256 near = (1.5f * d - 2.5f) * d * d + 1, far = ((2.5f - 0.5f * d) * d - 4) * d + 2;
  return _mm256_blendv_ps(_mm256_and_ps(far, less(d, splat(2))), near, less(d, splat(1)));
}

// One plane's taps along one axis. A lane that has fewer than `count` has zeros for the rest.
struct PlaneTaps {
  __m256i first, last;  // both inclusive, and counted from the region's edge
  int count;
  __m256 weights[kMaxTaps];

  FILMSTRIP_AVX2 __m256i at(int tap) const {
    return _mm256_min_epi32(_mm256_add_epi32(first, ints(tap)), last);
  }
};

// The vector form of `Taps`.
struct AxisTaps {
  FILMSTRIP_AVX2 AxisTaps(Filter filter, __m256 centre, __m256 shrink, int low, int high,
                          int extent, int origin) {
    centre = clamp(centre, low, high);
    __m256i first, last;
    if (filter == Filter::kNearest) {
      first = _mm256_min_epi32(_mm256_cvttps_epi32(centre + kNearestNudge), ints(high - 1));
      last = _mm256_add_epi32(first, ints(1));
    } else {
      const __m256 reach = filter == Filter::kBicubic ? 2 * shrink : shrink;
      first = _mm256_cvttps_epi32(_mm256_max_ps(centre - reach + 0.5f, splat(low)));
      last = _mm256_cvttps_epi32(_mm256_min_ps(centre + reach + 0.5f, splat(high)));
    }
    const __m256 step = 1 / shrink;
    total = splat(0);
    for (luma.count = 0;; ++luma.count) {
      const __m256i pixel = _mm256_add_epi32(first, ints(luma.count));
      const __m256i live = _mm256_cmpgt_epi32(last, pixel);
      if (_mm256_testz_si256(live, live)) break;
      const __m256 distance =
          _mm256_andnot_ps(splat(-0.0f), _mm256_cvtepi32_ps(pixel) + 0.5f - centre);
      total += luma.weights[luma.count] =
          select(live, filter_weight(filter, distance * step), splat(0));
    }
    luma.first = _mm256_sub_epi32(first, ints(origin));
    luma.last = _mm256_sub_epi32(last, ints(origin + 1));
    fold_chroma(first, last, extent, origin);
  }

  // Chroma taps start at (first - 1) / 2, rounded down. The tap before the image's first sample,
  // and any after its last, read that sample instead, which is the reference's rule for edges.
  FILMSTRIP_AVX2 void fold_chroma(__m256i first, __m256i last, int extent, int origin) {
    const __m256i odd = _mm256_slli_epi32(first, 31);
    chroma.count = luma.count / 2 + 2;
    std::fill_n(chroma.weights, chroma.count + 1, splat(0));
    for (int tap = 0; tap < luma.count; ++tap) {
      // The pixel's place among the chroma taps, in halves, is `tap` if first is odd, else one
      // more.
      const __m256 weight = luma.weights[tap];
      const __m256 shares[] = {select(odd, weight, splat(0)), select(odd, splat(0), weight)};
      for (int shift = 0; shift < 2; ++shift) {
        const int half = tap + shift;
        chroma.weights[half / 2] += (half % 2 ? 0.25f : 0.75f) * shares[shift];
        chroma.weights[half / 2 + 1] += (half % 2 ? 0.75f : 0.25f) * shares[shift];
      }
    }
    const __m256i final = _mm256_min_epi32(_mm256_srai_epi32(last, 1), ints((extent - 1) / 2));
    chroma.first = _mm256_srai_epi32(_mm256_sub_epi32(first, ints(origin + 1)), 1);
    chroma.last = _mm256_sub_epi32(final, ints(origin / 2));
  }

  PlaneTaps luma, chroma;
  __m256 total;
};

FILMSTRIP_AVX2 __m256 byte_of(__m256i words, int index) {
  return _mm256_cvtepi32_ps(_mm256_and_si256(_mm256_srli_epi32(words, 8 * index), ints(0xff)));
}

FILMSTRIP_AVX2 __m256i gather(const uint8_t* plane, __m256i offsets) {
  return _mm256_i32gather_epi32(reinterpret_cast<const int*>(plane), offsets, 1);
}

struct Pixels {
  __m256 y, cb, cr;
};

FILMSTRIP_AVX2 Pixels resample(const Picture& picture, const AxisTaps& across,
                               const AxisTaps& down) {
  const __m256i pitch = ints(picture.region.width()), zero = ints(0);
  const uint8_t* chroma = picture.chroma(picture.region.x0 / 2, picture.region.y0 / 2);
  Pixels sum{splat(0), splat(0), splat(0)};
  for (int y = 0; y < down.luma.count; ++y) {
    const __m256i row = _mm256_mullo_epi32(down.luma.at(y), pitch);
    __m256 value = splat(0);
    for (int x = 0; x < across.luma.count; x += 4) {
      const __m256i bytes = gather(picture.pixels, _mm256_add_epi32(row, across.luma.at(x)));
      for (int i = 0; i < std::min(4, across.luma.count - x); ++i) {
        value += across.luma.weights[x + i] * byte_of(bytes, i);
      }
    }
    sum.y += down.luma.weights[y] * value;
  }
  for (int y = 0; y < down.chroma.count; ++y) {
    const __m256i row = _mm256_mullo_epi32(_mm256_max_epi32(down.chroma.at(y), zero), pitch);
    __m256 cb = splat(0), cr = splat(0);
    for (int x = 0; x < across.chroma.count; ++x) {
      const __m256i column = _mm256_slli_epi32(_mm256_max_epi32(across.chroma.at(x), zero), 1);
      const __m256i pair = gather(chroma, _mm256_add_epi32(row, column));
      cb += across.chroma.weights[x] * byte_of(pair, 0);
      cr += across.chroma.weights[x] * byte_of(pair, 1);
    }
    sum.cb += down.chroma.weights[y] * cb;
    sum.cr += down.chroma.weights[y] * cr;
  }
  const __m256 scale = 1 / (across.total * down.total);
  return {sum.y * scale, sum.cb * scale, sum.cr * scale};
}

FILMSTRIP_AVX2 __m256 project(const Warp& warp, int row, __m256 x, int y) {
  const float* h = warp.homography + 3 * row;
  return _mm256_fmadd_ps(splat(h[0]), x, splat(fmaf(h[1], y + 0.5f, h[2])));
}

FILMSTRIP_AVX2 __m256 shrink_at(const Warp& warp, int axis, __m256 position, __m256 depth) {
  if (!warp.local_shrink) return splat(warp.shrink[axis]);
  const float* h = warp.homography;
  const __m256 dx = h[3 * axis] - position * h[6], dy = h[3 * axis + 1] - position * h[7];
  return clamp(_mm256_sqrt_ps(dx * dx + dy * dy) / depth, 1, kMaxObliqueShrink);
}

FILMSTRIP_AVX2 void warp_vector(const Warp& warp, int x, int y, OutputRow& output) {
  const __m256 columns = _mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7) + (x + 0.5f);
  const __m256 depth = project(warp, 2, columns, y);
  __m256 u = project(warp, 0, columns, y) / depth, v = project(warp, 1, columns, y) / depth;
  const Box<float>& visible = warp.visible;
  const __m256 inside = _mm256_and_ps(
      _mm256_and_ps(less(splat(0), depth), less(columns, splat(warp.width))),
      _mm256_and_ps(within(u, visible.x0, visible.x1), within(v, visible.y0, visible.y1)));
  const int lanes = _mm256_movemask_ps(inside);
  if (lanes == 0) return output.fill(x, x + kLanes);

  // The other lanes follow one that is inside, or they would read beyond the decoded region.
  const __m256i leader = ints(__builtin_ctz(lanes));
  u = _mm256_blendv_ps(_mm256_permutevar8x32_ps(u, leader), u, inside);
  v = _mm256_blendv_ps(_mm256_permutevar8x32_ps(v, leader), v, inside);
  const Picture& picture = warp.picture;
  const AxisTaps across(warp.filter, u, shrink_at(warp, 0, u, depth), warp.window.x0,
                        warp.window.x1, picture.width, picture.region.x0);
  const AxisTaps down(warp.filter, v, shrink_at(warp, 1, v, depth), warp.window.y0, warp.window.y1,
                      picture.height, picture.region.y0);
  const Pixels pixels = resample(picture, across, down);
  for (int c = 0; c < 3; ++c) {
    const __m256 value = shade(warp, c, pixels.y, pixels.cb, pixels.cr);
    _mm256_storeu_ps(output.channel(c) + x, _mm256_blendv_ps(splat(warp.fill[c]), value, inside));
  }
}

}  // namespace

void warp_oblique(const Warp& warp) {
  OutputRow output(warp);
  for (int y = 0; y < warp.height; ++y) {
    for (int x = 0; x < warp.width; x += kLanes) warp_vector(warp, x, y, output);
    output.write(y);
  }
}

}  // namespace filmstrip::avx2

#endif
