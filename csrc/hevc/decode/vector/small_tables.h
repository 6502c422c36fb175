// What vector/small_block.h looks up. Every way to predict a 4x4 block is a weighted sum of at most
// four references and their mean, so a mode is a table entry and not a branch.
#pragma once

#include "hevc/standard.h"

namespace filmstrip::hevc::small {

// The 17 references must fit in 16 bytes. No mode uses both the corner and those below left, so
// either the latter start at kBelowLeft, or the former is at kCorner.
constexpr int kLeft = 0, kAbove = 4, kBelowLeft = 8, kCorner = 11, kAboveRight = 12;
constexpr int kFirstUsingCorner = kFromLeft;

// The transform leaves the 16 pixels in this order, and the prediction is made to match.
constexpr int x_of(int word) { return word % 2 + word / 4 % 2 * 2; }
constexpr int y_of(int word) { return word / 2 % 2 + word / 8 * 2; }

// 8.4.4.2.4 to 8.4.4.2.6. Weights are in 32nds.
struct alignas(32) Prediction {
  constexpr void fill(int mode, bool filters_edges) {
    for (int word = 0; word < 16; ++word) {
      const int x = x_of(word), y = y_of(word);
      int taps = 0;
      const auto tap = [&](int reference, int weight) {
        references[taps / 2][2 * word + taps % 2] = static_cast<int8_t>(reference);
        weights[taps / 2][2 * word + taps % 2] = static_cast<int8_t>(weight);
        ++taps;
      };
      rounding[word] = 16;
      if (mode == kPlanar) {
        tap(kLeft + y, 4 * (3 - x)), tap(kAboveRight, 4 * (x + 1));
        tap(kAbove + x, 4 * (3 - y)), tap(kBelowLeft, 4 * (y + 1));
      } else if (mode == kDc) {
        if (filters_edges && x == 0) tap(kLeft + y, 8);
        if (filters_edges && y == 0) tap(kAbove + x, 8);
        mean_weights[word] = static_cast<int16_t>(32 - 8 * taps);
      } else {
        const bool from_above = mode >= kFromCorner;
        const int along = from_above ? x : y, away = from_above ? y : x, angle = kAngles[mode];
        if (filters_edges && angle == 0 && along == 0) {
          tap(on_side(from_above, 1), 32), tap(on_side(!from_above, away + 1), 16),
              tap(kCorner, -16);
          rounding[word] = 0;
          continue;
        }
        const int first = along + ((away + 1) * angle >> 5) + 1, part = (away + 1) * angle & 31;
        tap(on_line(from_above, angle, first), 32 - part);
        if (part) tap(on_line(from_above, angle, first + 1), part);
      }
    }
  }

  // The `i`th reference from the corner.
  static constexpr int on_side(bool above, int i) {
    if (i == 0) return kCorner;
    return i <= 4 ? (above ? kAbove : kLeft) + i - 1 : (above ? kAboveRight : kBelowLeft) + i - 5;
  }

  // The same, where the other side is projected on to the line behind the corner.
  static constexpr int on_line(bool above, int angle, int i) {
    return i >= 0 ? on_side(above, i) : on_side(!above, (i * inverse_angle(angle) + 128) >> 8);
  }

  int8_t references[2][32] = {}, weights[2][32] = {};
  int16_t mean_weights[16] = {}, rounding[16] = {};
};

// 8.6.4.2. Each step multiplies a vector and a copy of it with its parts swapped, and adds them.
struct alignas(32) Transform {
  constexpr void fill(bool sine) {
    const auto basis = [sine](int k, int i) {
      return static_cast<int16_t>(sine ? kSineBasis[k][i] : cosine_basis(4, k, i));
    };
    for (int result = 0; result < 2; ++result) {
      for (int swapped = 0; swapped < 2; ++swapped) {
        for (int word = 0; word < 16; ++word) {
          const int half = word / 8, lane = word / 2 % 2;
          columns[result][swapped][word] =
              basis(2 * (half ^ swapped) + word % 2, 2 * half + result);
          rows[result][swapped][word] = basis(2 * (lane ^ swapped) + word % 2, 2 * result + lane);
        }
      }
    }
  }

  int16_t columns[2][2][16] = {}, rows[2][2][16] = {};
};

// Which neighbours a block has, as an index.
enum Has { kHasLeft = 1, kHasAbove = 2, kHasAboveRight = 4, kLacksBelowLeft = 8 };

struct Tables {
  constexpr Tables() {
    for (int chroma = 0; chroma < 2; ++chroma) {
      for (int mode = 0; mode < kModes; ++mode)
        predictions[chroma * kModes + mode].fill(mode, !chroma);
    }
    for (int plane = 0; plane < 3; ++plane) transforms[plane].fill(plane == 0);
    for (int has = 0; has < 16; ++has) {
      for (int i = 0; i < 16; ++i) substitutes[has][i] = static_cast<int8_t>(substitute(has, i));
    }
    for (int word = 0; word < 16; ++word) {
      raster[4 * y_of(word) + x_of(word)] = static_cast<int8_t>(word);
      if (x_of(word) == 3) last_column[y_of(word)] = static_cast<int8_t>(word);
    }
  }

  // 8.4.4.2.2. A block with no neighbour gets the frame's grey row.
  static constexpr int substitute(int has, int i) {
    const bool third = i >= kBelowLeft && i < kAboveRight, on_top = i >= kAbove && !third;
    if (!(has & kHasLeft) && !on_top) return kAbove;
    if (third && (has & kLacksBelowLeft)) return kLeft + 3;
    if (!(has & kHasAbove) && on_top) return has & kHasLeft ? kLeft : kAbove;
    return i >= kAboveRight && !(has & kHasAboveRight) ? kAbove + 3 : i;
  }

  Prediction predictions[2 * kModes];  // of luma, and then of chroma
  Transform transforms[3];
  int8_t substitutes[16][16] = {}, raster[16] = {}, last_column[16] = {};
};
inline constexpr Tables kTables;

}  // namespace filmstrip::hevc::small
