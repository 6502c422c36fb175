// What starts a row of a pass: the input as it is, or a spatial step. Each `make(y, row)` fills
// one.
#pragma once

#include "steps/spatial.h"
#include "warp/vector/output.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::steps::FILMSTRIP_TARGET {

using filmstrip::warp::FILMSTRIP_TARGET::FloatBuffer, filmstrip::warp::FILMSTRIP_TARGET::OutputRow;
using filmstrip::warp::FILMSTRIP_TARGET::whole_vectors;

FILMSTRIP_INLINE Floats columns_from(int x) { return simd::to_floats(simd::lane_numbers() + x); }

// It writes whole vectors.
inline void read_row(const Canvas input, int channel, int y, float* to) {
  const size_t start = input.index(channel, 0, y);
  for (int x = 0; x < input.width; x += kLanes) simd::store(to + x, read<Floats>(input, start + x));
}

struct Unchanged {
  const Canvas& input;

  void make(int y, OutputRow& row) const {
    for (int c = 0; c < 3; ++c) read_row(input, c, y, row.channel(c));
  }
};

struct WarpedOrSharpened {
  const Step& step;
  const Canvas input;

  void make(int y, OutputRow& row) const {
    for (int x = 0; x < step.width; x += kLanes) {
      Pixel<Floats> pixel{{}, columns_from(x), y};
      step.operation == Operation::kWarp ? warp(step, input, pixel)
                                         : sharpen(step, input, x, pixel);
      for (int c = 0; c < 3; ++c) simd::store(row.channel(c) + x, pixel.rgb[c]);
    }
  }
};

// A blur or a resize, from rows of `Value`.
template <typename Value>
class FilteredDown {
 public:
  FilteredDown(const Step& step, const Canvas& input) : step_(step), input_(input) {}

  void make(int y, OutputRow& row) { sets_size(step_.operation) ? resize(y, row) : smooth(y, row); }

 private:
  struct Column {
    const Value* top;
    const size_t* rows;  // by distance

    FILMSTRIP_INLINE Floats operator()(int distance) const {
      return read<Floats>(top + rows[distance]);
    }
  };

  const Value* plane(int channel) const {
    return static_cast<const Value*>(input_.pixels) + channel * input_.area();
  }

  void smooth(int y, OutputRow& row) {
    const int radius = step_.count - 1, width = input_.width;
    rows_.clear();
    for (int i = y - radius; i <= y + radius; ++i) {
      rows_.push_back(input_.index(0, 0, index_within(step_.border, input_.height, i)));
    }
    for (int c = 0; c < 3; ++c) {
      const Column first{plane(c), &rows_[radius]};
      float* const to = row.channel(c);
      for (int x = 0; x < width; x += kLanes) {
        simd::store(to + x, blur(step_, Column{first.top + x, first.rows}));
      }
    }
  }

  void resize(int y, OutputRow& row) {
    const ResizeTaps taps(step_, y, input_.height);
    const int width = input_.width;
    shares_.clear();
    for (int tap = taps.first; tap < taps.last; ++tap) shares_.push_back(taps.share(tap));
    for (int c = 0; c < 3; ++c) {
      for (int x = 0; x < width; x += kLanes) {
        const Value* from = plane(c) + input_.index(0, x, taps.first);
        Floats sum{};
        for (const float share : shares_) {
          sum = multiply_add(read<Floats>(from), share, sum);
          from += width;
        }
        simd::store(row.channel(c) + x, rounded(step_, sum));
      }
    }
  }

  const Step& step_;
  const Canvas input_;
  std::vector<size_t> rows_;
  std::vector<float> shares_;
};

class BlurredAcross {
 public:
  BlurredAcross(const Step& step, const Canvas& input)
      : step_(step), input_(input), padded_(input.width + 2 * step.count + kLanes) {}

  void make(int y, OutputRow& row) {
    const int width = input_.width;
    float* const line = padded_.data() + step_.count;
    for (int c = 0; c < 3; ++c) {
      read_row(input_, c, y, line);
      for (int distance = 1; distance < step_.count; ++distance) {
        for (const int x : {-distance, width - 1 + distance}) {
          line[x] = line[index_within(step_.border, width, x)];
        }
      }
      float* const to = row.channel(c);
      for (int x = 0; x < width; x += kLanes) simd::store(to + x, blur(step_, Around{line + x}));
    }
  }

 private:
  struct Around {
    const float* centre;

    FILMSTRIP_INLINE Floats operator()(int distance) const {
      return read<Floats>(centre + distance);
    }
  };

  const Step& step_;
  const Canvas& input_;
  FloatBuffer padded_;
};

// Every row has the same taps, so they are listed once. Short lists are filled up with zeros.
class ResizedAcross {
 public:
  ResizedAcross(const Step& step, const Canvas& input)
      : step_(step), input_(input), stride_(whole_vectors(step.width)), firsts_(stride_) {
    for (int x = 0; x < step.width; ++x) {
      const ResizeTaps taps(step, x, input.width);
      firsts_[x] = taps.first;
      for (int tap = taps.first; tap < taps.last; ++tap) {
        const size_t line = static_cast<size_t>(tap - taps.first) * stride_;
        if (line == shares_.size()) shares_.resize(line + stride_);
        shares_[line + x] = taps.share(tap);
      }
    }
  }

  void make(int y, OutputRow& row) const {
    const Ints last = simd::ints(input_.width - 1);
    for (int x = 0; x < stride_; x += kLanes) {
      Floats sums[3] = {};
      Ints taps = simd::load<Ints>(&firsts_[x]);
      for (size_t line = 0; line < shares_.size(); line += stride_, taps += 1) {
        const Lanes places = Lanes(min(taps, last) + y * input_.width);
        const Floats shares = read<Floats>(&shares_[line + x]);
        for (int c = 0; c < 3; ++c) sums[c] = fuse(look_up(input_, c, places), shares, sums[c]);
      }
      for (int c = 0; c < 3; ++c) simd::store(row.channel(c) + x, rounded(step_, sums[c]));
    }
  }

 private:
  const Step& step_;
  const Canvas input_;
  int stride_;
  std::vector<int32_t> firsts_;
  std::vector<float> shares_;  // a line of `stride_` for each tap
};

}  // namespace filmstrip::steps::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
