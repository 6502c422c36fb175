// The forward transform, which may be approximate, and the inverse, which must be exactly the
// decoder's (H.265, 8.6.4.2).
#pragma once

#include "hevc/encode/block.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// Coefficients are in 64ths of the quantiser's step, whatever the block's size and the QP.
constexpr int kLog2Step = 6;

template <int kSize>
struct Basis {
  constexpr explicit Basis(bool sine) {
    for (int k = 0; k < kSize; ++k) {
      for (int i = 0; i < kSize; ++i) {
        const int weight = sine ? kSineBasis[k][i] : cosine_basis(kSize, k, i);
        by_sample[i][k] = static_cast<int16_t>(weight);
        if (k % 2) odd_by_sample[i][k / 2] = static_cast<int16_t>(weight);
      }
    }
  }
  int16_t by_sample[kSize][kSize] = {}, odd_by_sample[kSize][kSize / 2] = {};
};
template <int kSize>
inline constexpr Basis<kSize> kCosines{false};
inline constexpr Basis<4> kSines{true};

// Works in 16 bits throughout, and so is several times quicker than the inverse.
template <int kSize>
class ForwardTransform {
 public:
  void set_qp(int qp) {
    const int scale = level_scale(qp) * kSize;
    gain_ = ((1 << (2 * kPoint + kLog2Step + 2)) + scale / 2) / scale;
    largest_ = std::min(255, level_scale(qp) * (64'000 >> kPoint) / (kSize << kLog2Step));
  }

  // Of `source`, which is within a TreePlane, less `prediction`. Gives the lanes in which the
  // difference is too large for 16 bits. They must use smaller blocks; 4x4 is never too large.
  Words apply(const Words* source, const Square<kSize>& prediction, bool sine,
              Square<kSize>& coefficients) {
    const Words gain = words(gain_), largest = words(largest_);
    Words worst{};
    for (int y = 0; y < kSize; ++y) {
      Words row[kSize];
#pragma GCC unroll 8
      for (int x = 0; x < kSize; ++x) {
        Words error = source[y * TreePlane::kPitch + x] - prediction[y][x];
        if (kSize > 4) worst = max(worst, abs(error)), error = min(max(error, -largest), largest);
        row[x] = multiply_rounded(error * 128, gain);
      }
      transform(row, sine, &half_[0][y]);
    }
    for (int x = 0; x < kSize; ++x) transform(half_[x], sine, &coefficients[0][x]);
    return worst > largest;
  }

 private:
  // The basis is taken as a fraction with this many bits. Each pass then about keeps the scale.
  static constexpr int kPoint = kSize > 8 ? 8 : 7;
  static constexpr int kPitch = Square<kSize>::kPitch;

  FILMSTRIP_INLINE static Words times(Words value, int weight) {
    return multiply_rounded(value, words(weight * (1 << (15 - kPoint))));
  }

  // A row becomes a column.
  FILMSTRIP_INLINE static void transform(const Words* in, bool sine, Words* out) {
    if (kSize > 4 || !sine) return cosine<kSize>(in, out);
    const Words a = in[0] + in[3], b = in[1] + in[3], c = in[0] - in[1], third = times(in[2], 74);
    out[0] = times(a, 29) + times(b, 55) + third;
    out[kPitch] = times(in[0] + in[1], 74) - times(in[3], 74);
    out[2 * kPitch] = times(c, 29) + times(a, 55) - third;
    out[3 * kPitch] = times(c, 55) - times(b, 29) + third;
  }

  // The even frequencies are the transform of half the size, of the row folded in two.
  template <int kCount>
  FILMSTRIP_INLINE static void cosine(const Words* in, Words* out) {
    constexpr int kHalf = kCount / 2, kStep = kSize / kCount * kPitch;
    if constexpr (kCount == 2) {
      const Words first = times(in[0], 64), second = times(in[1], 64);
      out[0] = first + second, out[kStep] = first - second;
    } else {
      Words even[kHalf], odd[kHalf];
#pragma GCC unroll 16
      for (int i = 0; i < kHalf; ++i)
        even[i] = in[i] + in[kCount - 1 - i], odd[i] = in[i] - in[kCount - 1 - i];
#pragma GCC unroll 4
      for (int k = 0; k < kHalf; ++k) {
        Words sum{};
#pragma GCC unroll 16
        for (int i = 0; i < kHalf; ++i)
          sum += multiply_rounded(odd[i], Words(Ints{} + kOddWeights<kCount>.twice[k][i]));
        out[(2 * k + 1) * kStep] = sum;
      }
      cosine<kHalf>(even, out);
    }
  }

  // Each is there twice, since a load can spread 32 bits over a vector, but not 16.
  template <int kCount>
  struct OddWeights {
    constexpr OddWeights() {
      for (int k = 0; k < kCount / 2; ++k) {
        for (int i = 0; i < kCount / 2; ++i) {
          const int weight = cosine_basis(kCount, 2 * k + 1, i) * (1 << (15 - kPoint));
          twice[k][i] = weight * 65536 + (weight & 0xffff);
        }
      }
    }
    int32_t twice[kCount / 2][kCount / 2] = {};
  };
  template <int kCount>
  static constexpr OddWeights<kCount> kOddWeights{};

  Square<kSize> half_;
  int gain_, largest_;  // in 256ths, and in pixel values
};

// The inputs are `kStep` apart.
template <int kCount, int kStep>
FILMSTRIP_INLINE Sums dot_product(const Words* in, const int16_t* weights) {
  Sums sum = weighted_sum(in[0], in[kStep], weights);
#pragma GCC unroll 16
  for (int k = 2; k < kCount; k += 2)
    sum = sum + weighted_sum(in[k * kStep], in[(k + 1) * kStep], weights + k);
  return sum;
}

template <int kCount, int kStep>
FILMSTRIP_INLINE void inverse_cosine(const Words* in, Sums* __restrict out) {
  if constexpr (kCount == 2) {
    for (int i = 0; i < 2; ++i) out[i] = dot_product<2, kStep>(in, kCosines<2>.by_sample[i]);
  } else {
    inverse_cosine<kCount / 2, 2 * kStep>(in, out);
#pragma GCC unroll 4
    for (int i = 0; i < kCount / 2; ++i) {
      const Sums odd =
          dot_product<kCount / 2, 2 * kStep>(in + kStep, kCosines<kCount>.odd_by_sample[i]);
      out[kCount - 1 - i] = out[i] - odd, out[i] = out[i] + odd;
    }
  }
}

// The first pass, in place.
template <int kSize>
void inverse_columns(Square<kSize>& block, bool sine) {
  constexpr int kPitch = Square<kSize>::kPitch;
  for (int x = 0; x < kSize; ++x) {
    Sums column[kSize];
    if (kSize == 4 && sine) {
      for (int y = 0; y < 4; ++y)
        column[y] = dot_product<4, kPitch>(&block[0][x], kSines.by_sample[y]);
    } else {
      inverse_cosine<kSize, kPitch>(&block[0][x], column);
    }
    for (int y = 0; y < kSize; ++y) block[y][x] = round_to_words<7>(column[y]);
  }
}

// The second pass, for one pixel of a row. The search needs only those at a block's edge.
template <int kSize>
FILMSTRIP_INLINE Words inverse_pixel(const Words* row, int x, bool sine) {
  const int16_t* weights = kSize == 4 && sine ? kSines.by_sample[x] : kCosines<kSize>.by_sample[x];
  return round_to_words<12>(dot_product<kSize, 1>(row, weights));
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
