// The axis-aligned warp that enlarges, or shrinks little. Image rows are filtered across, once
// each, into a small ring; output rows are then sums of the ring's rows.
#pragma once

#include "warp/vector/weights.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::warp::FILMSTRIP_TARGET {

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

  // Adds a vector of the output row to `sums`, one for each plane. 0 stands for any number of taps.
  template <int kTaps>
  FILMSTRIP_INLINE void add(int x, Floats* sums) const {
    for (int tap = 0; tap < (kTaps ? kTaps : taps()); ++tap) {
      for (int plane = 0; plane < kPlanes; ++plane) {
        sums[plane] += load<Floats>(rows_[tap] + plane * width_ + x) * weights_[tap];
      }
    }
  }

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

template <int kLumaTaps, int kChromaTaps>
struct YCbCrRow {
  FILMSTRIP_INLINE void operator()(int x, Floats* sums) const {
    luma.add<kLumaTaps>(x, sums);
    chroma.add<kChromaTaps>(x, sums + 1);
  }

  const FilteredRows<1>& luma;
  const FilteredRows<2>& chroma;
};

struct RgbRow {
  FILMSTRIP_INLINE void operator()(int x, Floats* sums) const { rows.add<0>(x, sums); }

  const FilteredRows<3>& rows;
};

inline void warp_by_rows(const Warp& warp, const Axis& across, const Axis& down,
                         AlignedOutput& output) {
  const int count = output.down.count();
  const int top = warp.homography[4] < 0 ? count - 1 : 0, step = top > 0 ? -1 : 1;
  if (warp.picture.rgb) {
    FilteredRows<3> rows(warp.picture, across.luma, down.luma);
    for (int y = top; y >= 0 && y < count; y += step) {
      rows.seek(y);
      output.shade_row(RgbRow{rows});
      output.write_row(y);
    }
    return;
  }
  FilteredRows<1> luma(warp.picture, across.luma, down.luma);
  FilteredRows<2> chroma(warp.picture, across.chroma, down.chroma);
  for (int y = top; y >= 0 && y < count; y += step) {
    luma.seek(y);
    chroma.seek(y);
    if (chroma.taps() == 3 && luma.taps() == 2) {
      output.shade_row(YCbCrRow<2, 3>{luma, chroma});
    } else if (chroma.taps() == 3 && luma.taps() == 3) {
      output.shade_row(YCbCrRow<3, 3>{luma, chroma});
    } else {
      output.shade_row(YCbCrRow<0, 0>{luma, chroma});
    }
    output.write_row(y);
  }
}

}  // namespace filmstrip::warp::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
