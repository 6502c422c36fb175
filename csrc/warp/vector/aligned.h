// The separable warp. Image rows are filtered across, once each, into a small ring; output rows
// are then sums of the ring's rows. Most training crops are enlarged, which favours this order.
#pragma once

#include "warp/vector/output.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::warp::FILMSTRIP_TARGET {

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

// The outputs [begin, end) along an axis land on the image; the others are fill.
struct Axis {
  int begin, end;
  Weights luma, chroma;

  int count() const { return end - begin; }
};

inline Axis weigh(const Warp& warp, bool down) {
  const float low = down ? warp.visible.y0 : warp.visible.x0;
  const float high = down ? warp.visible.y1 : warp.visible.x1;
  const int size = down ? warp.output.height : warp.output.width;
  std::vector<Taps> all;
  all.reserve(size);
  int end = 0, luma_taps = 0, chroma_taps = 0;
  for (int i = 0; i < size; ++i) {
    const float centre = project(warp, down, i, i);
    if (!(centre >= low && centre < high)) continue;
    const Taps& taps = all.emplace_back(down ? taps_down(warp, centre, warp.shrink[1])
                                             : taps_across(warp, centre, warp.shrink[0]));
    luma_taps = std::max(luma_taps, taps.last - taps.first);
    chroma_taps = std::max(chroma_taps, taps.chroma_last() - taps.chroma_first());
    end = i + 1;
  }

  const int count = static_cast<int>(all.size());
  Axis axis{end - count, end, {count, luma_taps}, {count, chroma_taps}};
  Weights &luma = axis.luma, &chroma = axis.chroma;
  for (int i = 0; i < whole_vectors(count); ++i) {
    const Taps& taps = all[std::min(i, count - 1)];
    const int first = luma.first[i] = taps.first;
    const int chroma_first = chroma.first[i] = taps.chroma_first();
    float *luma_values = luma.values.data() + luma.index(i, 0), total = 0;
    for (int x = first; x < taps.last; ++x) {
      total += luma_values[(x - first) * kLanes] = taps.weight(x);
    }
    float* chroma_values = chroma.values.data() + chroma.index(i, 0);
    const float scale = 1 / total;
    for (int x = first; x < taps.last; ++x) {
      const float weight = luma_values[(x - first) * kLanes] *= scale;
      const int neighbour = clamped(x / 2 + (x % 2 ? 1 : -1), chroma_first, taps.chroma_last() - 1);
      chroma_values[(x / 2 - chroma_first) * kLanes] += 0.75f * weight;
      chroma_values[(neighbour - chroma_first) * kLanes] += 0.25f * weight;
    }
  }
  if (count > 0) {
    const auto [near, far] = std::minmax(all.front(), all.back(), [](const Taps& a, const Taps& b) {
      return a.first + a.last < b.first + b.last;
    });
    luma.low = near.first, luma.high = far.last;
    chroma.low = near.chroma_first(), chroma.high = far.chroma_last();
  }
  return axis;
}

// Filters rows of floats across.
class RowFilter {
 public:
  // A row's first value is pixel `origin`.
  RowFilter(const Weights& weights, int origin) : weights_(weights), lanes_(weights.first) {
    for (auto lane = lanes_.begin(); lane != lanes_.end(); lane += kLanes) {
      const int start = *std::min_element(lane, lane + kLanes);
      for (int i = 0; i < kLanes; ++i) spread_ = std::max(spread_, lane[i] -= start);
      starts_.push_back(start - origin);
    }
  }

  void operator()(const float* row, float* to) const {
    if (spread_ < kLanes) return by_taps<1>(row, to);
    return spread_ < 2 * kLanes ? by_taps<2>(row, to) : filter<0, 0>(row, to);
  }

 private:
  template <int kVectors>
  void by_taps(const float* row, float* to) const {
    if (weights_.taps == 2) return filter<kVectors, 2>(row, to);
    return weights_.taps == 3 ? filter<kVectors, 3>(row, to) : filter<kVectors, 0>(row, to);
  }

  template <int kVectors, int kTaps>
  void filter(const float* row, float* to) const {
    const int taps = kTaps ? kTaps : weights_.taps;
    const float* weight = weights_.values.data();
    const int* lanes = lanes_.data();
    for (const int start : starts_) {
      const Ints offsets = load<Ints>(lanes);
      Floats sum{};
      for (int tap = 0; tap < taps; ++tap, weight += kLanes) {
        sum += pick<kVectors>(row + start + tap, offsets) * load<Floats>(weight);
      }
      store(to, sum);
      lanes += kLanes, to += kLanes;
    }
  }

  const Weights& weights_;
  std::vector<int> lanes_;   // each output's first pixel, counted from its vector's start
  std::vector<int> starts_;  // in the row
  int spread_ = 0;
};

// The rows of luma, of both chroma planes, or of all three of RGB, filtered across. They must be
// asked for from the top down.
template <int kPlanes>
class FilteredRows {
 public:
  FilteredRows(const Picture& picture, const Weights& across, const Weights& down)
      : picture_(picture),
        down_(down),
        origin_(across.low / kStep * kStep),
        length_(across.high - origin_),
        input_stride_(whole_vectors(length_ + across.taps) + 2 * kLanes),
        width_(across.first.size()),
        slots_(size_t{1} << std::ilogb(2 * down.taps - 1)),
        filter_(across, origin_),
        input_(kPlanes * input_stride_),
        ring_(slots_ * kPlanes * width_),
        rows_(down.taps),
        weights_(down.taps) {}

  void seek(int output) {
    const int first = down_.first[output], last = std::min(first + down_.taps, down_.high);
    for (next_ = std::max(next_, first); next_ < last; ++next_) add_row(next_);
    for (int tap = 0; tap < down_.taps; ++tap) {
      rows_[tap] = slot(first + tap);
      weights_[tap] = down_.values.data()[down_.index(output, tap)];
    }
  }

  int taps() const { return down_.taps; }
  const float* row(int tap, int plane) const { return rows_[tap] + plane * width_; }
  float weight(int tap) const { return weights_[tap]; }

 private:
  static constexpr int kSampleBytes = kPlanes == 2 ? 2 : 1,
                       kStep = kPictureAlignment / kSampleBytes;

  float* slot(int y) { return ring_.data() + (y & (slots_ - 1)) * kPlanes * width_; }

  // The filter's loads straddle the stores that `widen_row` makes, and would have to wait for them.
  // So each row is widened a turn early.
  void add_row(int y) {
    if (widened_ != y) widen_row(y);
    for (int plane = 0; plane < kPlanes; ++plane) {
      filter_(input_.data() + plane * input_stride_, slot(y) + plane * width_);
    }
    if (y + 1 < down_.high) widen_row(y + 1);
  }

  void widen_row(int y) {
    const uint8_t* bytes = kPlanes == 2 ? picture_.chroma(origin_, y) : picture_.luma(origin_, y);
    const uint8_t* later = bytes + std::min(4, down_.high - 1 - y) * picture_.pitch();
    const size_t plane_bytes = picture_.plane_bytes();
    float* input = input_.data();
    for (int x = 0, length = length_, stride = input_stride_; x < length; x += kLanes) {
      if constexpr (kPlanes == 2) {
        __builtin_prefetch(later + 2 * x);
        const Ints pairs = widen<2>(bytes + 2 * x);
        store(input + x, to_floats(pairs & 255));
        store(input + stride + x, to_floats(pairs >> 8));
      } else {
        for (int plane = 0; plane < kPlanes; ++plane) {
          __builtin_prefetch(later + plane * plane_bytes + x);
          store(input + plane * stride + x, to_floats(widen<1>(bytes + plane * plane_bytes + x)));
        }
      }
    }
    widened_ = y;
  }

  const Picture& picture_;
  const Weights& down_;
  int origin_, length_, input_stride_, next_ = 0, widened_ = -1;
  size_t width_, slots_;  // the latter is a power of two
  RowFilter filter_;
  FloatBuffer input_, ring_;
  std::vector<const float*> rows_;
  std::vector<float> weights_;
};

// A template argument of 0 stands for any number of taps. `warp` is a copy, so that the compiler
// can keep its colours in registers across the stores.
template <int kLumaTaps, int kChromaTaps>
void combine(const Warp warp, const FilteredRows<1>& luma, const FilteredRows<2>& chroma,
             const Axis& across, OutputRow& output) {
  const int luma_taps = kLumaTaps ? kLumaTaps : luma.taps();
  const int chroma_taps = kChromaTaps ? kChromaTaps : chroma.taps();
  float* const to[] = {output.channel(0) + across.begin, output.channel(1) + across.begin,
                       output.channel(2) + across.begin};
  for (int x = 0, count = across.count(); x < count; x += kLanes) {
    Floats y{}, cb{}, cr{};
    for (int tap = 0; tap < luma_taps; ++tap)
      y += load<Floats>(luma.row(tap, 0) + x) * luma.weight(tap);
    for (int tap = 0; tap < chroma_taps; ++tap) {
      cb += load<Floats>(chroma.row(tap, 0) + x) * chroma.weight(tap);
      cr += load<Floats>(chroma.row(tap, 1) + x) * chroma.weight(tap);
    }
    for (int c = 0; c < 3; ++c) store(to[c] + x, shade(warp, c, {y, cb, cr}));
  }
}

inline void combine_rgb(const Warp warp, const FilteredRows<3>& rows, const Axis& across,
                        OutputRow& output) {
  for (int x = 0, count = across.count(); x < count; x += kLanes) {
    Floats rgb[3] = {};
    for (int tap = 0; tap < rows.taps(); ++tap) {
      for (int c = 0; c < 3; ++c) rgb[c] += load<Floats>(rows.row(tap, c) + x) * rows.weight(tap);
    }
    for (int c = 0; c < 3; ++c) store(output.channel(c) + across.begin + x, shade(warp, c, rgb));
  }
}

inline void warp_aligned(const Warp& warp) {
  const Axis across = weigh(warp, false), down = weigh(warp, true);
  const bool blank = across.count() == 0 || down.count() == 0;
  OutputRow output(warp.output);
  output.fill(0, warp.output.width, warp.fill);
  for (int y = 0; y < warp.output.height; ++y) {
    if (blank || y < down.begin || y >= down.end) output.write(y);
  }
  if (blank) return;

  if (warp.picture.rgb) {
    FilteredRows<3> rows(warp.picture, across.luma, down.luma);
    for (int step = 0; step < down.count(); ++step) {
      const int row = warp.homography[4] < 0 ? down.count() - 1 - step : step;
      rows.seek(row);
      combine_rgb(warp, rows, across, output);
      output.fill(across.end, warp.output.width, warp.fill);
      output.write(down.begin + row);
    }
    return;
  }
  FilteredRows<1> luma(warp.picture, across.luma, down.luma);
  FilteredRows<2> chroma(warp.picture, across.chroma, down.chroma);
  const auto combine_rows = chroma.taps() != 3 ? combine<0, 0>
                            : luma.taps() == 2 ? combine<2, 3>
                            : luma.taps() == 3 ? combine<3, 3>
                                               : combine<0, 0>;
  const bool flipped = warp.homography[4] < 0;
  for (int step = 0; step < down.count(); ++step) {
    const int row = flipped ? down.count() - 1 - step : step;
    luma.seek(row);
    chroma.seek(row);
    combine_rows(warp, luma, chroma, across, output);
    output.fill(across.end, warp.output.width, warp.fill);
    output.write(down.begin + row);
  }
}

}  // namespace filmstrip::warp::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
