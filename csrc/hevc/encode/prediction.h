// Intra prediction (H.265, 8.4.4.2), and a quick measure of how well each mode predicts.
#pragma once

#include "hevc/encode/block.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// Which of a block's neighbours are coded before it (6.4.1).
struct Neighbours {
  // In luma's pixels.
  Neighbours(int x, int y, int size, int tile_width)
      : left(x > 0),
        above(y > 0),
        below_left(left && alignment(y + size) < alignment(x)),
        above_right(above && x + size < tile_width && alignment(y) >= alignment(x + size)) {}

  // The side of the largest block that could start there. It tells which quadrant is coded first.
  static int alignment(int at) { return (at | kBlock) & -(at | kBlock); }

  bool left, above, below_left, above_right;
};

// The 16 directions around either axis, by how many modes they lie from it.
struct Slopes {
  constexpr Slopes() {
    for (int i = 1; i <= 8; ++i) {
      const int angle = kAngles[kFromAbove + i];
      angles[i] = static_cast<uint8_t>(angle);
      for (int byte = 0; byte < 2; ++byte)
        inverses[byte][i] = static_cast<uint8_t>(-inverse_angle(-angle) >> 8 * byte);
    }
  }
  uint8_t angles[16] = {}, inverses[2][16] = {};
};
inline constexpr Slopes kSlopes;

// Half the sum of the absolute values of a 4x4 Hadamard transform: the SATD.
FILMSTRIP_INLINE Costs hadamard_cost(const Words (&errors)[4][4]) {
  Words rows[4][4], total{};
#pragma GCC unroll 4
  for (int y = 0; y < 4; ++y) {
    const Words a = errors[y][0] + errors[y][1], b = errors[y][0] - errors[y][1];
    const Words c = errors[y][2] + errors[y][3], d = errors[y][2] - errors[y][3];
    rows[y][0] = a + c, rows[y][1] = a - c, rows[y][2] = b + d, rows[y][3] = b - d;
  }
  // The last step is left out, since |a + b| + |a - b| is twice the larger of |a| and |b|.
#pragma GCC unroll 4
  for (int x = 0; x < 4; ++x) {
    total += max(abs(rows[0][x] + rows[1][x]), abs(rows[2][x] + rows[3][x])) +
             max(abs(rows[0][x] - rows[1][x]), abs(rows[2][x] - rows[3][x]));
  }
  return Costs(total);
}

template <int kSize>
class Predictor {
 public:
  // `corner` is the pixel above and left of the block. Those above follow it, and those to the left
  // come before it.
  void start(const Words* corner, Neighbours has, bool luma) {
    luma_ = luma;
    const Words first = !has.left ? (has.above ? corner[1] : words(128)) : corner[has.above - 1];
    gather(plain_[0], first, corner, -1, kSize * (has.left + has.below_left));
    gather(plain_[1], first, corner, 1, kSize * (has.above + has.above_right));
    if (smooths(kPlanar)) smooth();
    predict_planar();
    predict_dc();
  }

  // Each lane's own mode.
  void predict(Words modes, Square<kSize>& pixels) {
    const Words from_above = modes >= words(kFromCorner);
    predict_angular(modes, from_above);
    const Words angular = modes > words(kDc), planar = modes == words(kPlanar);
    for (int y = 0; y < kSize; ++y) {
      for (int x = 0; x < kSize; ++x) {
        const Words turned = from_above ? angular_[y][x] : angular_[x][y];
        const Words flat = planar ? planar_[y][x] : dc_[y][x];
        pixels[y][x] = angular ? turned : flat;
      }
    }
  }

  // The SATD of one mode in every lane. `source` is within a TreePlane.
  FILMSTRIP_INLINE Costs satd(int mode, const Words* source) const {
    if (mode <= kDc) return satd(mode == kDc ? dc_ : planar_, source);
    return mode >= kFromCorner ? angular_satd<true>(mode, source)
                               : angular_satd<false>(mode, source);
  }

 private:
  static constexpr int kLog2Size = log2_of(kSize), kSide = 2 * kSize + 2;
  // The corner, the references along one side, and the last of them again.
  using Side = Words[kSide];

  bool smooths(int mode) const { return luma_ && smooths_references(mode, kSize); }
  bool filters_edges() const { return luma_ && kSize < 32; }

  // 8.4.4.2.2.
  FILMSTRIP_INLINE static void gather(Side& side, Words first, const Words* corner, int step,
                                      int known) {
    side[0] = first;
    for (int i = 1; i < kSide; ++i) side[i] = first = i <= known ? corner[i * step] : first;
  }

  // 8.4.4.2.3.
  FILMSTRIP_INLINE void smooth() {
    constexpr int kEnd = 2 * kSize;
    const Words corner = plain_[0][0];
    Words straight = words(-1);
    for (int above = 0; above < 2; ++above) {
      const Side& from = plain_[above];
      Side& to = smooth_[above];
      to[0] = (plain_[0][1] + 2 * corner + plain_[1][1] + 2) >> 2;
      for (int i = 1; i < kEnd; ++i) to[i] = (from[i - 1] + 2 * from[i] + from[i + 1] + 2) >> 2;
      to[kEnd] = to[kEnd + 1] = from[kEnd];
      straight &= abs(corner + from[kEnd] - 2 * from[kSize]) < 8;
    }
    if (kSize < 32) return;
    for (Side& side : smooth_) {
      Words sum = 64 * corner + 32;
      for (int i = 0; i < kEnd; ++i, sum += side[kEnd] - corner)
        side[i] = straight ? sum >> 6 : side[i];
    }
  }

  // 8.4.4.2.4.
  FILMSTRIP_INLINE void predict_planar() {
    const Side* sides = smooths(kPlanar) ? smooth_ : plain_;
    const Words *left = sides[0] + 1, *above = sides[1] + 1;
    Words down[kSize];
    for (int x = 0; x < kSize; ++x) down[x] = (above[x] << kLog2Size) + words(kSize);
    for (int y = 0; y < kSize; ++y) {
      Words across = left[y] << kLog2Size;
      for (int x = 0; x < kSize; ++x) {
        across += above[kSize] - left[y], down[x] += left[kSize] - above[x];
        planar_[y][x] = (across + down[x]) >> (kLog2Size + 1);
      }
    }
  }

  // 8.4.4.2.5.
  FILMSTRIP_INLINE void predict_dc() {
    const Words *left = plain_[0] + 1, *above = plain_[1] + 1;
    Words mean = words(kSize);
    for (int i = 0; i < kSize; ++i) mean += left[i] + above[i];
    mean >>= kLog2Size + 1;
    for (Words& sample : dc_.samples) sample = mean;
    if (!filters_edges()) return;
    dc_[0][0] = (left[0] + 2 * mean + above[0] + 2) >> 2;
    for (int i = 1; i < kSize; ++i) {
      dc_[0][i] = (above[i] + 3 * mean + 2) >> 2;
      dc_[i][0] = (left[i] + 3 * mean + 2) >> 2;
    }
  }

  // `weight` is in 32768ths.
  FILMSTRIP_INLINE static Words between(const Words* pair, Words weight) {
    return pair[0] + multiply_rounded(pair[1] - pair[0], weight);
  }

  FILMSTRIP_INLINE static Words filtered_edge(const Words* main, const Words* other, int away) {
    return clip_to_byte(main[1] + ((other[away + 1] - other[0]) >> 1));
  }

  // 8.4.4.2.6, transposed in the lanes that predict from the left. From one row to the next, a
  // direction moves along the references by at most one. So each lane slides its own window over
  // them, and needs no gather.
  FILMSTRIP_INLINE void predict_angular(Words modes, Words from_above) {
    const Words turn = from_above ? modes - words(kFromAbove) : words(kFromLeft) - modes;
    const Words steepness = abs(turn), slope = look_up(kSlopes.angles, steepness);
    const Words angle = turn < 0 ? -slope : slope;
    const auto inverse = UnsignedWords(look_up(kSlopes.inverses[0], steepness) |
                                       look_up(kSlopes.inverses[1], steepness) << 8);
    Side main, other;
    const bool may_smooth = smooths(kPlanar);
    const Words smoothed = steepness > words(unsmoothed_modes(kSize));
    for (int i = 0; i < kSide; ++i) {
      Words left = plain_[0][i], above = plain_[1][i];
      if (may_smooth)
        left = smoothed ? smooth_[0][i] : left, above = smoothed ? smooth_[1][i] : above;
      main[i] = from_above ? above : left, other[i] = from_above ? left : above;
    }

    Words* const window = main + 1;
    Words place{};                                  // in 32nds
    UnsignedWords projected = unsigned_words(128);  // along the other side, in 256ths
    for (int away = 0; away < kSize; ++away) {
      const Words step = ((place + angle) >> 5) - (place >> 5);
      const Words forward = step > 0, back = step < 0;
      place += angle;
      Words behind = other[0];
      for (int i = 1; i <= kSize; ++i)
        behind = Words(projected >> 8) == words(i) ? other[i] : behind;
      projected += inverse & UnsignedWords(back);
      for (int i = 0; i < 2 * kSize - away; ++i) {
        const Words here = window[i], unless_back = forward ? window[i + 1] : here;
        window[i] = back ? behind : unless_back;
        behind = here;
      }
      const Words weight = (place & 31) << 10;
      for (int i = 0; i < kSize; ++i) angular_[away][i] = between(window + i, weight);
      if (filters_edges())
        angular_[away][0] = turn == 0 ? filtered_edge(main, other, away) : angular_[away][0];
    }
  }

  static Costs satd(const Square<kSize>& pixels, const Words* source) {
    Costs total{};
    for (int y0 = 0; y0 < kSize; y0 += 4) {
      for (int x0 = 0; x0 < kSize; x0 += 4) {
        Words errors[4][4];
#pragma GCC unroll 16
        for (int i = 0; i < 16; ++i) {
          const int x = x0 + i % 4, y = y0 + i / 4;
          errors[i / 4][i % 4] = source[y * TreePlane::kPitch + x] - pixels[y][x];
        }
        total = add_clipped(total, hadamard_cost(errors));
      }
    }
    return total;
  }

  // Transposing a block does not change its SATD, so the source is transposed instead.
  template <bool kFromAbove>
  Costs angular_satd(int mode, const Words* source) const {
    constexpr int kAlong = kFromAbove ? 1 : TreePlane::kPitch;
    constexpr int kAway = kFromAbove ? TreePlane::kPitch : 1;
    const Side* sides = smooths(mode) ? smooth_ : plain_;
    const Words *main = sides[kFromAbove], *other = sides[!kFromAbove];
    const int angle = kAngles[mode];
    Words extended[2 * kSize + 1];
    if (angle < 0) {
      for (int i = 0; i <= kSize; ++i) extended[kSize + i] = main[i];
      for (int i = 1; i < kSize; ++i)
        extended[kSize - i] = other[std::min((128 - i * kInverseAngles[mode]) >> 8, kSize)];
      main = extended + kSize;
    }
    const bool filters = angle == 0 && filters_edges();
    Costs total{};
    for (int y0 = 0; y0 < kSize; y0 += 4) {
      for (int x0 = 0; x0 < kSize; x0 += 4) {
        Words errors[4][4];
#pragma GCC unroll 4
        for (int y = 0; y < 4; ++y) {
          const int away = y0 + y, place = (away + 1) * angle;
          const Words *row = source + away * kAway + x0 * kAlong,
                      *window = main + x0 + 1 + (place >> 5);
          const Words weight = words((place & 31) << 10);
#pragma GCC unroll 4
          for (int x = 0; x < 4; ++x) errors[y][x] = row[x * kAlong] - between(window + x, weight);
          if (filters && x0 == 0) errors[y][0] = row[0] - filtered_edge(main, other, away);
        }
        total = add_clipped(total, hadamard_cost(errors));
      }
    }
    return total;
  }

  Side plain_[2], smooth_[2];  // to the left, and above
  Square<kSize> planar_, dc_, angular_;
  bool luma_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
