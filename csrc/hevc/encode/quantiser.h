// Turns coefficients into levels, estimates what those cost, and scales them back.
#pragma once

#include "hevc/encode/transform.h"
#include "hevc/encode/tuning.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// A sub-block's levels, in scan order. A block's sub-blocks are kept in the diagonal scan's order.
using SubBlockLevels = Words[16];

// 7.4.9.11.
FILMSTRIP_INLINE Words scans_of(Words modes) {
  return ((abs(modes - words(kFromAbove)) <= 4) & words(kHorizontal)) |
         ((abs(modes - words(kFromLeft)) <= 4) & words(kVertical));
}

template <int kSize>
class Quantiser {
 public:
  static constexpr int kLog2Size = log2_of(kSize), kSubBlocks = kSize * kSize / 16;

  void set_up(int qp, bool luma) {
    block_price_ = price::kBlocks[!luma], last_threshold_ = kLastThresholds[!luma][kLog2Size - 2];
    follows_mode_ = kSize == 4 || (kSize == 8 && luma);
    scale_ = level_scale(qp);
    // A decoder would clip the coefficient of any larger level.
    const int largest_level = (INT16_MAX << (kLog2Size - 1)) / scale_;
    largest_ = (std::min(largest_level, INT16_MAX >> kLog2Step) << kLog2Step) - 1;
  }

  FILMSTRIP_INLINE Words scans(Words modes) const {
    return follows_mode_ ? scans_of(modes) : words(kDiagonal);
  }

  // The cost of a block. With `kFinal`, it also hides signs, and gives the levels.
  template <bool kFinal>
  Costs quantise(const Square<kSize>& coefficients, Words scans, SubBlockLevels* out) const {
    const Words horizontal = scans == words(kHorizontal), vertical = scans == words(kVertical);
    const Words largest = words(largest_);
    Costs cost = unsigned_words(block_price_);
    Words any_later{};
    for (int index = kSubBlocks - 1; index >= 0; --index) {
      const auto [x, y] = kScanOrders[kLog2Size - 2][kDiagonal].cell[index];
      const Words* first = &coefficients[4 * y][4 * x];
      Words threshold = any_later ? words(index > 0 ? kLastInSubBlockThreshold : kThreshold)
                                  : words(last_threshold_);
      Words values[16], levels[16], errors[16], rate{}, excess{}, length{};
      Costs distortion{};
#pragma GCC unroll 16
      for (int n = 15; n >= 0; --n) {
        const auto [diagonal_x, diagonal_y] = kScanOrders[2][kDiagonal].cell[n];
        values[n] = first[diagonal_y * kPitch + diagonal_x];
        if (kSize <= 8) {
          values[n] = horizontal ? first[n / 4 * kPitch + n % 4] : values[n];
          values[n] = vertical ? first[n % 4 * kPitch + n / 4] : values[n];
        }
        const Words magnitude = min(abs(values[n]), largest), kept = magnitude >= threshold;
        levels[n] = kept ? (magnitude + kRounding) >> kLog2Step : Words{};
        errors[n] = magnitude - (levels[n] << kLog2Step);
        distortion = add_clipped(distortion, Costs(errors[n] * errors[n]));
        const Words small = min(levels[n], words(15));
        rate += look_up(price::kLevels, small), excess += levels[n] - small;
        threshold = kept ? words(kThreshold) : threshold;
        length = kept ? max(length, words(n + 1)) : length;
      }
      const Words coded = length > 0;
      rate += (min(excess, words(1024)) >> 1) * price::kLargeLevel;
      constexpr int16_t kPosition = price::kPositions[kSize > 4],
                        kSubBlock = kSize > 4 ? price::kCodedSubBlock : 0;
      const Words positions =
          any_later ? words(16 * kPosition) : length * kPosition + price::kCodedBlock;
      rate += coded ? positions + kSubBlock : any_later & price::kEmptySubBlock;
      any_later |= coded;
      if constexpr (kFinal) {
        rate += hide_sign(values, errors, length - 1, levels);
#pragma GCC unroll 16
        for (int n = 0; n < 16; ++n) out[index][n] = values[n] < 0 ? -levels[n] : levels[n];
      }
      const Costs weight = unsigned_words(price::kSquaredStep << (16 - 2 * kLog2Step));
      cost = add_clipped(cost, multiply_high(distortion, weight) + Costs(max(rate, Words{})));
    }
    return cost;
  }

  // 8.6.3. The product is taken in two parts, each of which fits in 16 bits.
  void scale(const SubBlockLevels* levels, Words scans, Square<kSize>& coefficients) const {
    constexpr int kShift = kLog2Size - 1;
    const Words horizontal = scans == words(kHorizontal), vertical = scans == words(kVertical);
    const Words whole = words(scale_ >> kShift), part = words(scale_ << (15 - kShift) & INT16_MAX);
    for (int index = 0; index < kSubBlocks; ++index) {
      const auto [x0, y0] = kScanOrders[kLog2Size - 2][kDiagonal].cell[index];
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) {
        const int x = i % 4, y = i / 4;
        Words level = levels[index][kScanOrders[2][kDiagonal].index[y][x]];
        if (kSize <= 8) {
          level = horizontal ? levels[index][4 * y + x] : level;
          level = vertical ? levels[index][4 * x + y] : level;
        }
        coefficients[4 * y0 + y][4 * x0 + x] = level * whole + multiply_rounded(level, part);
      }
    }
  }

 private:
  static constexpr int kPitch = Square<kSize>::kPitch;

  // If a sub-block's first and last levels lie far apart, the first one's sign is not coded, but is
  // the parity of their sum (7.3.8.11). Where that is wrong, this moves the level that costs least
  // by one, and never so that another becomes the first or last. Gives the change in cost.
  FILMSTRIP_INLINE static Words hide_sign(const Words (&values)[16], const Words (&errors)[16],
                                          Words last, Words (&levels)[16]) {
    Words first{}, first_value{}, sum{};
#pragma GCC unroll 16
    for (int n = 15; n >= 0; --n) {
      first = levels[n] > 0 ? words(n) : first;
      first_value = levels[n] > 0 ? values[n] : first_value;
      sum += levels[n];
    }
    // A move is its loss in 32nds of a squared step, times 128, then its position, then a bit for
    // "down".
    const Words never = words(INT16_MAX);
    Words best = never;
#pragma GCC unroll 16
    for (int n = 0; n < 16; ++n) {
      const Words inside = (first < words(n)) & (last > words(n)), loss = errors[n] * 128;
      const Words from_zero = inside ? words((32 + price::kNewLevel) * 128 + 2 * n) - loss : never;
      const Words to_zero =
          inside ? words((32 - price::kNewLevel) * 128 + 2 * n + 1) + loss : never;
      const Words up = words((32 + price::kLargerLevel) * 128 + 2 * n) - loss;
      const Words down = words((32 - price::kLargerLevel) * 128 + 2 * n + 1) + loss;
      best = min(best, levels[n] == 0 ? from_zero : min(up, levels[n] == 1 ? to_zero : down));
    }
    const Words hidden = last - first > 3, wrong = hidden & (((sum ^ (first_value < 0)) & 1) != 0);
    const Words position = wrong ? best >> 1 & 15 : words(-1), step = 1 - 2 * (best & 1);
#pragma GCC unroll 16
    for (int n = 0; n < 16; ++n) levels[n] = position == words(n) ? levels[n] + step : levels[n];
    const Words loss = multiply_rounded(best, words(8 * price::kSquaredStep));
    return (wrong & loss) + (hidden & price::kHiddenSign);
  }

  int scale_, largest_, block_price_, last_threshold_;
  bool follows_mode_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
