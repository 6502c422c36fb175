// The axis-aligned warp that shrinks. It makes a band of output rows at a time, as many as a vector
// has lanes. They are filtered down first, so that no more rows than those are filtered across; and
// transposed for that, so that a tap is a plain load however far apart the outputs lie.
#pragma once

#include <utility>

#include "warp/vector/weights.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::warp::FILMSTRIP_TARGET {

// Of each pair of vectors `kSide` apart, the first's odd blocks of `kSide` lanes change places with
// the second's even ones. Going on with ever smaller blocks transposes the square.
template <int kSide, int... kLane>
FILMSTRIP_INLINE void transpose(Floats (&square)[kLanes],
                                std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 16
  for (int i = 0; i < kLanes; ++i) {
    if (i & kSide) continue;
    const Floats a = square[i], b = square[i + kSide];
    square[i] = from_places<(kLane & kSide ? kLanes + kLane - kSide : kLane)...>(a, b);
    square[i + kSide] = from_places<(kLane & kSide ? kLanes + kLane : kLane + kSide)...>(a, b);
  }
  if constexpr (kSide > 1) transpose<kSide / 2>(square, lanes);
}

// A filter along one axis, over lines of pixels that lie `pitch` values apart.
class LineFilter {
 public:
  LineFilter(const Weights& weights, size_t pitch)
      : weights_(weights), offsets_(weights.first.size() * weights.taps) {
    for (size_t output = 0; output < weights.first.size(); ++output) {
      for (int tap = 0; tap < weights.taps; ++tap) {
        const int line = std::min(weights.first[output] + tap, weights.high - 1);
        offsets_[weights.index(output, tap)] = (line - weights.low) * pitch;
      }
    }
  }

  // Makes a vector of pixels for each of kLanes outputs from `first` on, and stores that square
  // transposed. `lines` is in the first line that has a weight.
  template <typename Value>
  void operator()(int first, const Value* lines, float* to, size_t to_pitch) const {
    const float* weight = weights_.values.data() + weights_.index(first, 0);
    const size_t* offset = offsets_.data() + weights_.index(first, 0);
    Floats sums[kLanes] = {};
    for (int tap = weights_.taps; tap > 0; --tap, weight += kLanes, offset += kLanes) {
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) sums[i] += read(lines + offset[i]) * weight[i];
    }
    transpose<kLanes / 2>(sums, std::make_integer_sequence<int, kLanes>());
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) store(to + i * to_pitch, sums[i]);
  }

 private:
  FILMSTRIP_INLINE static Floats read(const uint8_t* at) { return to_floats(widen<1>(at)); }
  FILMSTRIP_INLINE static Floats read(const float* at) { return load<Floats>(at); }

  const Weights& weights_;
  std::vector<size_t> offsets_;  // laid out as the weights are
};

// Filters bands of a plane that has `channels` bytes to a sample.
class BandFilter {
 public:
  BandFilter(const Weights& across, const Weights& down, int channels, size_t pitch)
      : across_(across, channels * kLanes),
        down_(down, pitch),
        channels_(channels),
        width_(across.first.size()),
        row_bytes_(channels * (across.high - across.low)),
        columns_(size_t{kLanes} * whole_vectors(row_bytes_)) {}

  // `corner` is the first sample that has a weight. It writes kLanes rows for each channel.
  void operator()(const uint8_t* corner, int top, float* to) {
    for (int x = 0; x < row_bytes_; x += kLanes) {
      down_(top, corner + x, columns_.data() + x * kLanes, kLanes);
    }
    for (int c = 0; c < channels_; ++c, to += kLanes * width_) {
      for (int x = 0; x < width_; x += kLanes) {
        across_(x, columns_.data() + c * kLanes, to + x, width_);
      }
    }
  }

 private:
  const LineFilter across_, down_;
  const int channels_, width_, row_bytes_;
  FloatBuffer columns_;  // a vector of the band's rows for each byte of a row
};

struct BandRow {
  FILMSTRIP_INLINE void operator()(int x, Floats* values) const {
    for (int c = 0; c < 3; ++c) values[c] = load<Floats>(row + c * plane + x);
  }

  const float* row;
  size_t plane;
};

inline void warp_by_bands(const Warp& warp, const Axis& across, const Axis& down,
                          AlignedOutput& output) {
  const Picture& picture = warp.picture;
  const size_t width = across.luma.first.size(), plane = kLanes * width;
  BandFilter luma(across.luma, down.luma, 1, picture.pitch());
  BandFilter chroma(across.chroma, down.chroma, picture.rgb ? 0 : 2, picture.pitch());
  FloatBuffer band(3 * plane);
  for (int top = 0; top < output.down.count(); top += kLanes) {
    for (int c = 0; c < (picture.rgb ? 3 : 1); ++c) {
      luma(picture.at(c, across.luma.low, down.luma.low), top, band.data() + c * plane);
    }
    if (!picture.rgb) {
      chroma(picture.chroma(across.chroma.low, down.chroma.low), top, band.data() + plane);
    }
    for (int y = top; y < std::min(top + kLanes, output.down.count()); ++y) {
      output.shade_row(BandRow{band.data() + (y - top) * width, plane});
      output.write_row(y);
    }
  }
}

}  // namespace filmstrip::warp::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
