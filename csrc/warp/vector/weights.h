// The weights of an axis-aligned warp, which all of a row's or a column's pixels share.
#pragma once

#include "warp/vector/output.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::warp::FILMSTRIP_TARGET {

// The outputs [begin, end) along an axis land on the image; the others are fill.
struct Visible {
  Visible(const Warp& warp, bool down) : end(down ? warp.output.height : warp.output.width) {
    const auto shows = [&](int i) {
      const float centre = project(warp, down, i, i);
      return down ? centre >= warp.visible.y0 && centre < warp.visible.y1
                  : centre >= warp.visible.x0 && centre < warp.visible.x1;
    };
    while (begin < end && !shows(begin)) ++begin;
    while (begin < end && !shows(end - 1)) --end;
  }

  int count() const { return end - begin; }

  int begin = 0, end;
};

// One plane's filter along one axis. Every output has `taps` weights, padded with zeros.
struct Weights {
  Weights(int outputs, int taps)
      : taps(taps), first(whole_vectors(outputs)), values(first.size() * taps) {}

  // The outputs of one vector lie side by side, tap after tap.
  size_t index(int output, int tap) const {
    return (static_cast<size_t>(output / kLanes) * taps + tap) * kLanes + output % kLanes;
  }

  int taps;
  int low = INT32_MAX, high = 0;  // the pixels that have a weight
  std::vector<int> first;
  FloatBuffer values;
};

// For the visible outputs, of which there must be some. The planes of an RGB picture all take
// luma's.
struct Axis {
  Weights luma, chroma;
};

inline Axis weigh(const Warp& warp, const Visible& visible, bool down) {
  const int count = visible.count();
  std::vector<Taps> all;
  all.reserve(count);
  int luma_taps = 0, chroma_taps = 0;
  for (int i = visible.begin; i < visible.end; ++i) {
    const float centre = project(warp, down, i, i);
    const Taps& taps = all.emplace_back(down ? taps_down(warp, centre, warp.shrink[1])
                                             : taps_across(warp, centre, warp.shrink[0]));
    luma_taps = std::max(luma_taps, taps.last - taps.first);
    chroma_taps = std::max(chroma_taps, taps.chroma_last() - taps.chroma_first());
  }

  Axis axis{{count, luma_taps}, {warp.picture.rgb ? 0 : count, chroma_taps}};
  Weights &luma = axis.luma, &chroma = axis.chroma;
  for (int i = 0; i < whole_vectors(count); ++i) {
    const Taps& taps = all[std::min(i, count - 1)];
    const int first = luma.first[i] = taps.first;
    float *luma_values = luma.values.data() + luma.index(i, 0), total = 0;
    for (int x = first; x < taps.last; ++x) {
      total += luma_values[(x - first) * kLanes] = taps.weight(x);
    }
    const float scale = 1 / total;
    for (int x = first; x < taps.last; ++x) luma_values[(x - first) * kLanes] *= scale;
    if (warp.picture.rgb) continue;

    const int chroma_first = chroma.first[i] = taps.chroma_first();
    float* chroma_values = chroma.values.data() + chroma.index(i, 0);
    for (int x = first; x < taps.last; ++x) {
      const float weight = luma_values[(x - first) * kLanes];
      const int neighbour = clamped(x / 2 + (x % 2 ? 1 : -1), chroma_first, taps.chroma_last() - 1);
      chroma_values[(x / 2 - chroma_first) * kLanes] += 0.75f * weight;
      chroma_values[(neighbour - chroma_first) * kLanes] += 0.25f * weight;
    }
  }
  const auto [near, far] = std::minmax(all.front(), all.back(), [](const Taps& a, const Taps& b) {
    return a.first + a.last < b.first + b.last;
  });
  luma.low = near.first, luma.high = far.last;
  chroma.low = near.chroma_first(), chroma.high = far.chroma_last();
  return axis;
}

// Takes the visible part of each visible row of the output, and writes the fill around them.
class AlignedOutput {
 public:
  explicit AlignedOutput(const Warp& warp)
      : across(warp, false), down(warp, true), warp_(warp), row_(warp.output) {
    row_.fill(0, warp.output.width, warp.fill);
    for (int y = 0; y < warp.output.height; ++y) {
      if (blank() || y < down.begin || y >= down.end) row_.write(y);
    }
  }

  bool blank() const { return across.count() == 0 || down.count() == 0; }

  // Colours a row. `pixels(x, values)` gives the picture's channels for a vector of it.
  template <typename Pixels>
  FILMSTRIP_INLINE void shade_row(const Pixels& pixels) {
    const Warp warp = warp_;  // a copy, whose colours can stay in registers across the stores
    float* const to[] = {channel(0), channel(1), channel(2)};
    for (int x = 0, count = across.count(); x < count; x += kLanes) {
      Floats values[3] = {};
      pixels(x, values);
      shade(warp, values);
      for (int c = 0; c < 3; ++c) store(to[c] + x, values[c]);
    }
  }

  void reverse_row() {
    for (int c = 0; c < 3; ++c) std::reverse(channel(c), channel(c) + across.count());
  }

  // `y` counts the visible rows.
  void write_row(int y) {
    row_.fill(across.end, warp_.output.width, warp_.fill);
    row_.write(down.begin + y);
  }

  const Visible across, down;

 private:
  float* channel(int index) { return row_.channel(index) + across.begin; }

  const Warp& warp_;
  OutputRow row_;
};

}  // namespace filmstrip::warp::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
