// The warp for crops, resizes and flips, whose output rows and columns are the image's.
//
// All pixels of an output column share their weights across, and all of a row their weights down.
// So a block works those out once, into tables in shared memory, and its pixels only look them up.
// A thread sums each image row across once, and adds the sum to every output row of its band.
#pragma once

#include "cuda/kernels/blocks.h"
#include "cuda/kernels/output.h"
#include "cuda/kernels/planes.h"

namespace filmstrip::kernels {

// A filter that is wider than the tables takes several passes.
constexpr int kTableTaps = 16;

// A plane's weights along one axis, for each of a block's lines: its columns, or its rows.
struct Table {
  alignas(16) float weights[kTableTaps][kBlockWidth];
  int first[kBlockWidth], count[kBlockWidth];  // the samples that a line's weights are for
};

// How the output's columns, or its rows, map to the image's.
struct Axis {
  static __device__ Axis across(const Warp& warp) {
    return {warp.homography[0], warp.homography[2], warp.shrink[0], warp.visible.x0,
            warp.visible.x1,    warp.window.x0,     warp.window.x1, warp.picture.width,
            warp.output.width,  warp.cut.x0,        warp.cut.x1};
  }
  static __device__ Axis down(const Warp& warp) {
    return {warp.homography[4], warp.homography[5], warp.shrink[1], warp.visible.y0,
            warp.visible.y1,    warp.window.y0,     warp.window.y1, warp.picture.height,
            warp.output.height, warp.cut.y0,        warp.cut.y1};
  }

  // It equals `project` to the bit, so the picture holds what a visible line reads.
  __device__ float centre(int line) const { return fmaf(scale, line + 0.5f, offset); }
  __device__ bool shows(int line) const {
    return line < lines && centre(line) >= visible_low && centre(line) < visible_high;
  }
  __device__ Taps taps(Filter filter, int line) const {
    return {filter, centre(line), shrink, window_low, window_high, extent, low_cut, high_cut};
  }

  float scale, offset, shrink, visible_low, visible_high;
  int window_low, window_high, extent, lines;
  float low_cut, high_cut;
};

// A thread's share in filling the tables: the weights of one line, for one plane.
template <Filter kFilter>
class LineWeights {
 public:
  LineWeights() = default;
  // The weights of a band's lines are for the same samples, which are all that any of them reads.
  __device__ LineWeights(const Axis& axis, int line, int band_lines, bool chroma)
      : taps_(axis.taps(kFilter, line)), chroma_(chroma) {
    const int band = line & -band_lines;
    first_ = axis.extent;
#pragma unroll 1
    for (int other = band; other < band + band_lines; ++other) {
      if (!axis.shows(other)) continue;
      const Taps taps = axis.taps(kFilter, other);
      first_ = min(first_, chroma ? Chroma::first(taps) : Luma::first(taps));
      last_ = max(last_, chroma ? Chroma::last(taps) : Luma::last(taps));
    }
    if (!axis.shows(line)) return;
    float total = 0;
#pragma unroll 1
    for (int i = taps_.first; i < taps_.last; ++i) total += taps_.weight(i);
    scale_ = 1 / total;
  }

  __device__ int count() const { return last_ - first_; }

  // Lists the taps that follow the first `done`.
  __device__ void write(Table& table, int line, int done) const {
    const int first = first_ + done, count = min(last_ - first, kTableTaps);
    table.first[line] = first;
    table.count[line] = count;
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const float weight = chroma_ ? taps_.chroma_weight(first + i) : taps_.weight(first + i);
      table.weights[i][line] = scale_ * weight;
    }
#pragma unroll 1
    for (int i = count; i % kGroup > 0; ++i) table.weights[i][line] = 0;
  }

 private:
  Taps taps_{};
  bool chroma_ = false;
  int first_ = 0, last_ = 0;
  float scale_ = 0;
};

// Adds the taps that the tables list to the sums of this thread's band, a row for each channel.
// Each plane of an RGB picture is read as luma is.
template <typename Plane>
__device__ void add_taps(const Picture& picture, int plane, const Table& across, const Table& down,
                         float (*sums)[kBandRows]) {
  const int column = threadIdx.x, band = threadIdx.y * kBandRows;
#pragma unroll 1
  for (int x = 0; x < across.count[column]; x += kGroup) {
    float weights[kGroup];
    for (int i = 0; i < kGroup; ++i) weights[i] = across.weights[x + i][column];
    const uint8_t* samples = Plane::at(picture, across.first[column] + x, down.first[band]) +
                             plane * picture.plane_bytes();
#pragma unroll 1
    for (int y = 0; y < down.count[band]; ++y, samples += picture.pitch()) {
      for (int channel = 0; channel < Plane::kChannels; ++channel) {
        const float sum = weigh<Plane>(weights, samples + channel);
        for (int i = 0; i < kBandRows; ++i) sums[channel][i] += down.weights[y][band + i] * sum;
      }
    }
  }
}

template <Filter kFilter>
__device__ void warp_aligned(const Warp& warp) {
  enum { kLumaAcross, kLumaDown, kChromaAcross, kChromaDown, kTables };
  __shared__ Table tables[kTables];
  const int left = blockIdx.x * kBlockWidth, top = blockIdx.y * kBlockWidth;
  if (left >= warp.output.width || top >= warp.output.height) return;  // others are larger

  // Each of the first rows of threads fills one table.
  const int table = threadIdx.y;
  const bool down = table == kLumaDown || table == kChromaDown;
  LineWeights<kFilter> line;
  const bool fills_table = table < (warp.picture.rgb ? kChromaAcross : kTables);
  if (fills_table) {
    line = {down ? Axis::down(warp) : Axis::across(warp), (down ? top : left) + int(threadIdx.x),
            down ? kBandRows : 1, table >= kChromaAcross};
  }

  // The barriers that ask whether taps are left also keep the tables until all have read them.
  float sums[3][kBandRows] = {};
  for (int y = 0; __syncthreads_or(down && y < line.count()); y += kTableTaps) {
    for (int x = 0; __syncthreads_or(!down && x < line.count()); x += kTableTaps) {
      if (fills_table) line.write(tables[table], threadIdx.x, down ? y : x);
      __syncthreads();
      add_taps<Luma>(warp.picture, 0, tables[kLumaAcross], tables[kLumaDown], sums);
      if (warp.picture.rgb) {
        add_taps<Luma>(warp.picture, 1, tables[kLumaAcross], tables[kLumaDown], sums + 1);
        add_taps<Luma>(warp.picture, 2, tables[kLumaAcross], tables[kLumaDown], sums + 2);
      } else {
        add_taps<Chroma>(warp.picture, 0, tables[kChromaAcross], tables[kChromaDown], sums + 1);
      }
    }
  }

  const int x = left + threadIdx.x, band = top + threadIdx.y * kBandRows;
  if (x >= warp.output.width) return;
  const Axis columns = Axis::across(warp), rows = Axis::down(warp);
  Pixel pixels[kBandRows];
  for (int i = 0; i < kBandRows; ++i) {
    const bool visible = columns.shows(x) && rows.shows(band + i);
    pixels[i] = shade_or_fill(warp, visible, {{sums[0][i], sums[1][i], sums[2][i]}});
  }
  store(warp, x, band, pixels);
}

}  // namespace filmstrip::kernels
