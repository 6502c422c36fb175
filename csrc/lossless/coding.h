// The coding of lossless tiles, which docs/internals/format.md describes in full.
//
// A tile is rows of three lines: G, R - G and B - G, modulo 256. Each line is predicted in the way
// that suits it best, and its residuals are packed in runs of 16, with as many bits as the run's
// largest needs. There is no entropy coder, so a tile unpacks at gigabytes a second.
#pragma once

#include <cstdint>

namespace filmstrip::lossless {

constexpr int kRun = 16;        // pixels
constexpr int kMaxWidth = 512;  // of a tile

// A row starts with a byte that has two bits for each of its lines.
enum Predictor {
  kRepeat,    // the line above, with no residuals
  kAbove,     // above
  kGradient,  // above + left - above left
  kLeft,      // left; for the first pixel, above
};

// A line starts with four bits for each of its runs. A code up to kMaxBits is the number of bits of
// a residual. A higher one is for drawings and text: the run lists its few residuals that are not
// zero, after a mask of their places.
constexpr int kMaxBits = 8, kMaxListed = 7, kMaskBytes = kRun / 8;

constexpr int run_bytes(int code) {
  return code <= kMaxBits ? code * kRun / 8 : kMaskBytes + code - kMaxBits;
}

constexpr int count_runs(int width) { return (width + kRun - 1) / kRun; }
constexpr int code_bytes(int runs) { return (runs + 1) / 2; }
constexpr int code_of(const uint8_t* codes, int run) { return codes[run / 2] >> run % 2 * 4 & 15; }

// No row of a tile this wide is longer.
constexpr int max_row_bytes(int width) {
  return 1 + 3 * (code_bytes(count_runs(width)) + count_runs(width) * kRun);
}

}  // namespace filmstrip::lossless
