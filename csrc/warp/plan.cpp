#include "warp/plan.h"

#include <algorithm>
#include <sstream>

#include "base/errors.h"
#include "image/image.h"

namespace filmstrip {
namespace {

constexpr double kMaxCoefficient = 1e9;
constexpr double kNoTint[12] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0};

[[noreturn]] void refuse(const double (&h)[9], const char* fault) {
  std::ostringstream text;
  text << "the homography [";
  for (int i = 0; i < 9; ++i) text << h[i] << (i == 8 ? "] " : i % 3 == 2 ? "; " : ", ");
  throw ArgumentError(text.str() + fault);
}

template <size_t N>
bool fit_floats(const double (&values)[N]) {
  return std::all_of(values, values + N, [](double value) { return std::abs(value) < 1e30; });
}

// Scales the homography so that the depth is 1 at the middle of the output.
void set_homography(Warp& warp, const double (&given)[9]) {
  if (!std::all_of(given, given + 9, [](double value) { return std::isfinite(value); })) {
    refuse(given, "is not finite");
  }
  const double depth =
      given[6] * warp.output.width / 2 + given[7] * warp.output.height / 2 + given[8];
  double h[9];
  for (int i = 0; i < 9; ++i) h[i] = depth == 0 ? given[i] : given[i] / depth;
  if (std::any_of(h, h + 9, [](double value) { return std::abs(value) > kMaxCoefficient; })) {
    refuse(given, "is too large: its terms must stay below 1e9");
  }
  const double terms[] = {h[0] * h[4] * h[8],  h[1] * h[5] * h[6],  h[2] * h[3] * h[7],
                          -h[2] * h[4] * h[6], -h[1] * h[3] * h[8], -h[0] * h[5] * h[7]};
  double determinant = 0, magnitude = 0;
  for (const double term : terms) determinant += term, magnitude += std::abs(term);
  if (std::abs(determinant) <= 1e-12 * magnitude) refuse(given, "is singular");
  std::copy(h, h + 9, warp.homography);
}

bool is_affine(const Warp& warp) { return warp.homography[6] == 0 && warp.homography[7] == 0; }

void set_filter(Warp& warp, uint8_t number) {
  if (number >= kFilters) throw ArgumentError("the plan names an unknown filter");
  warp.filter = static_cast<Filter>(number);
  if (!is_axis_aligned(warp)) warp.filter = oblique_filter(warp.filter);
}

void set_shrink(Warp& warp, bool antialias) {
  warp.local_shrink = antialias && !is_affine(warp);
  for (int axis = 0; axis < 2; ++axis) {
    const float* row = warp.homography + 3 * axis;
    float shrink = antialias ? std::sqrt(row[0] * row[0] + row[1] * row[1]) : 1;
    if (!is_axis_aligned(warp)) shrink = std::min(shrink, kMaxObliqueShrink);
    warp.shrink[axis] = filter_shrink(warp.filter, shrink);
  }
}

void set_bounds(Warp& warp, const int64_t (&window)[4], const double (&visible)[4]) {
  int bounds[4];
  for (int i = 0; i < 4; ++i) {
    const int extent = i % 2 ? warp.picture.height : warp.picture.width;
    bounds[i] = static_cast<int>(clamped<int64_t>(window[i], 0, extent));
  }
  warp.window = {bounds[0], bounds[1], bounds[2], bounds[3]};
  warp.visible = {static_cast<float>(std::max<double>(visible[0], bounds[0])),
                  static_cast<float>(std::max<double>(visible[1], bounds[1])),
                  static_cast<float>(std::min<double>(visible[2], bounds[2])),
                  static_cast<float>(std::min<double>(visible[3], bounds[3]))};
}

// The least that the warp shrinks by, along either axis. In perspective that is at a corner.
float least_shrink(const Warp& warp) {
  const float* h = warp.homography;
  float least = INFINITY;
  for (const int y : {0, warp.output.height - 1}) {
    for (const int x : {0, warp.output.width - 1}) {
      const Landing at = land(warp, x, y);
      if (!(at.depth > 0)) return 0;
      const float across = std::hypot(h[0] - at.u * h[6], h[1] - at.u * h[7]);
      const float down = std::hypot(h[3] - at.v * h[6], h[4] - at.v * h[7]);
      least = std::min(least, std::min(across, down) / at.depth);
    }
  }
  return least;
}

// The pixels of a level that lie wholly within the window, as far as they lie within the image.
Box<int> inner_window(const Warp& warp, int level) {
  const auto end = [level](int end, int side) {
    return end == side ? halved(side, level) : end >> level;
  };
  const Box<int>& window = warp.window;
  return {halved(window.x0, level), halved(window.y0, level), end(window.x1, warp.picture.width),
          end(window.y1, warp.picture.height)};
}

// A box filter's result jumps as pixels enter it, so no other level looks like the full size. The
// area filter lets fine detail through, and needs a finer level than the smooth ones.
int choose_level(const Warp& warp, const StoredImage& image) {
  if (image.levels == 1 || warp.filter == Filter::kNearest || warp.filter == Filter::kBox) return 0;
  const float needed = image.least_shrink * (warp.filter == Filter::kArea ? 2 : 1);
  const float shrink = least_shrink(warp);
  int level = image.levels - 1;
  while (level > 0 && (shrink < needed * (1 << level) || inner_window(warp, level).empty()))
    --level;
  return level;
}

// Scaling by a power of two is exact, so just the same pixels are fill.
void move_to_level(Warp& warp, int level) {
  const float scale = 1.0f / (1 << level);
  for (int i = 0; i < 6; ++i) warp.homography[i] *= scale;
  Box<float>& box = warp.visible;
  box = {box.x0 * scale, box.y0 * scale, box.x1 * scale, box.y1 * scale};
  const Box<int> full = warp.window;
  if (is_axis_aligned(warp)) {
    const Box<int>& outer = warp.window = {full.x0 >> level, full.y0 >> level,
                                           halved(full.x1, level), halved(full.y1, level)};
    warp.cut = {full.x0 * scale - outer.x0, full.y0 * scale - outer.y0, outer.x1 - full.x1 * scale,
                outer.y1 - full.y1 * scale};
  } else {
    warp.window = inner_window(warp, level);
  }
  warp.picture.width = halved(warp.picture.width, level);
  warp.picture.height = halved(warp.picture.height, level);
  warp.picture.level = level;
}

// A plan's matrix is from YCbCr, which is full-range BT.601. For an RGB picture the conversion is
// put before it. Rounding away the error of that product leaves the plain case an exact identity.
void set_colour(Warp& warp, int channel, const double* from_ycbcr) {
  if (!warp.picture.rgb) return void(std::copy_n(from_ycbcr, 4, warp.colour[channel]));
  constexpr double kRed = 0.299, kBlue = 0.114, kGreen = 1 - kRed - kBlue;
  const double cb = from_ycbcr[1] / (2 - 2 * kBlue), cr = from_ycbcr[2] / (2 - 2 * kRed);
  const double luma = from_ycbcr[0] - cb - cr;
  const double from_rgb[] = {luma * kRed + cr, luma * kGreen, luma * kBlue + cb,
                             from_ycbcr[3] + 128 * (from_ycbcr[1] + from_ycbcr[2])};
  for (int i = 0; i < 4; ++i) warp.colour[channel][i] = std::rint(from_rgb[i] * 0x1p32) * 0x1p-32;
}

// The box around all that an affine warp's pixel centres land on. Fused multiply-adds are
// monotonic, so the corners bound it exactly.
Box<float> landing(const Warp& warp) {
  Box<float> box{INFINITY, INFINITY, -INFINITY, -INFINITY};
  for (const int y : {0, warp.output.height - 1}) {
    for (const int x : {0, warp.output.width - 1}) {
      const float u = project(warp, 0, x, y), v = project(warp, 1, x, y);
      box = {std::min(box.x0, u), std::min(box.y0, v), std::max(box.x1, u), std::max(box.y1, v)};
    }
  }
  return box;
}

}  // namespace

Warp make_warp(const Plan& plan, size_t sample, const StoredImage& image, const Canvas& output) {
  Warp warp{};
  warp.picture = {nullptr, {}, image.width, image.height, image.rgb};
  warp.output = output;
  set_homography(warp, plan.homography[sample]);
  set_filter(warp, plan.filter[sample]);
  set_bounds(warp, plan.window[sample], plan.visible[sample]);
  if (plan.antialias[sample]) move_to_level(warp, choose_level(warp, image));
  set_shrink(warp, plan.antialias[sample]);

  const auto &colour = plan.colour[sample], &tint = plan.tint[sample];
  const auto &bias = plan.bias[sample], &scale = plan.scale[sample], &fill = plan.fill[sample];
  if (!fit_floats(colour) || !fit_floats(tint) || !fit_floats(bias) || !fit_floats(scale) ||
      !fit_floats(fill)) {
    throw ArgumentError("the colour matrix, bias, scale and fill must be finite");
  }
  warp.tinted = !std::equal(tint, tint + 12, kNoTint);
  for (int channel = 0; channel < 3; ++channel) {
    set_colour(warp, channel, colour + 4 * channel);
    std::copy_n(tint + 4 * channel, 4, warp.tint[channel]);
    warp.gain[channel] = static_cast<float>(scale[channel]);
    warp.offset[channel] = static_cast<float>(-bias[channel] * scale[channel]);
    warp.fill[channel] = static_cast<float>(fill[channel]);
  }
  return warp;
}

Box<int> footprint(const Warp& warp) {
  if (warp.visible.empty()) return {};
  Box<float> seen = warp.visible;
  if (is_affine(warp)) {
    const Box<float> box = landing(warp);
    seen = {std::max(seen.x0, box.x0), std::max(seen.y0, box.y0), std::min(seen.x1, box.x1),
            std::min(seen.y1, box.y1)};
    if (seen.x0 > seen.x1 || seen.y0 > seen.y1) return {};
  }
  const float across = warp.local_shrink ? kMaxObliqueShrink : warp.shrink[0];
  const float down = warp.local_shrink ? kMaxObliqueShrink : warp.shrink[1];
  return {2 * taps_across(warp, seen.x0, across).chroma_first(),
          2 * taps_down(warp, seen.y0, down).chroma_first(),
          std::min(2 * taps_across(warp, seen.x1, across).chroma_last(), warp.picture.width),
          std::min(2 * taps_down(warp, seen.y1, down).chroma_last(), warp.picture.height)};
}

}  // namespace filmstrip
