// Defines one target's decoder. See Note [Targets].
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "lossless/decode.h"
#include "lossless/vector/bits.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::lossless::FILMSTRIP_TARGET {

constexpr int kLoadBytes = 8, kRowsAhead = 3;
constexpr int kHalves = kVectorBytes / 8;
constexpr std::make_index_sequence<kHalves> kEachHalf;

// Each half moves up by `kBy` places, and zeros come in.
template <size_t kBy, size_t... kPlace>
FILMSTRIP_INLINE Halves move_up(Halves halves, std::index_sequence<kPlace...>) {
  return simd::FILMSTRIP_TARGET::from_places<(kHalves + kPlace - kBy)...>(Halves{}, halves);
}

// Each byte plus all before it, plus the low byte of `carry`, to which their total is added.
FILMSTRIP_INLINE Pixels running_sums(Pixels bytes, Halves& carry) {
  for (const int bits : {8, 16, 32}) bytes += Pixels(Halves(bytes) << bits);
  const Halves totals = Halves(bytes) >> 56;
  Halves sums = totals + move_up<1>(totals, kEachHalf);
  if constexpr (kHalves > 2) sums += move_up<2>(sums, kEachHalf);
  if constexpr (kHalves > 4) sums += move_up<4>(sums, kEachHalf);
  Halves before = (carry + sums - totals) & 255;
  carry += sums[kHalves - 1];
  for (const int bits : {8, 16, 32}) before |= before << bits;
  return bytes + Pixels(before);
}

// What a run's code says. A run that lists its residuals has no bits.
struct RunShape {
  uint64_t half_mask;
  uint8_t half_bytes, bytes;
};

constexpr auto kRunShapes = [] {
  std::array<RunShape, 16> shapes{};
  for (int code = 0; code < 16; ++code) {
    const uint8_t bits = code <= kMaxBits ? code : 0;
    shapes[code] = {bits ? UINT64_MAX >> (64 - 8 * bits) : 0, bits, uint8_t(run_bytes(code))};
  }
  return shapes;
}();

// One plane's latest line, and the residuals of its next.
class Line {
 public:
  // It may read a whole line of the greatest length, and kLoadBytes more. Gives the line's end, or
  // null if it is not valid.
  FILMSTRIP_INLINE const uint8_t* read(const uint8_t* codes, int runs) {
    const uint8_t* bytes = codes + code_bytes(runs);
    for (int run = 0; run < runs; run += 2) {
      const int pair = codes[run / 2];
      bytes = read_run(bytes, pair & 15, run);
      if (bytes && run + 1 < runs) bytes = read_run(bytes, pair >> 4, run + 1);
      if (!bytes) break;
    }
    return bytes;
  }

  // Makes the first `width` pixels of the line that was read.
  FILMSTRIP_INLINE void predict(int predictor, int width) {
    Halves carry = Halves{} + (predictor == kLeft ? pixels[0] : 0);
    for (int x = 0; x < width; x += kVectorBytes) {
      Pixels values = unpack(load<Halves>(packed_ + x));
      if (has_listed_) values += load<Pixels>(listed_ + x);
      if (predictor != kAbove) values = running_sums(values, carry);
      if (predictor != kLeft) values += load<Pixels>(pixels + x);
      store(pixels + x, values);
    }
    if (has_listed_) std::fill_n(listed_, kMaxWidth, 0);
    has_listed_ = false;
  }

  alignas(64) uint8_t pixels[kMaxWidth] = {};

 private:
  FILMSTRIP_INLINE const uint8_t* read_run(const uint8_t* bytes, int code, int run) {
    const RunShape& shape = kRunShapes[code];
    store(packed_ + run * kRun, load<uint64_t>(bytes) & shape.half_mask);
    store(packed_ + run * kRun + 8, load<uint64_t>(bytes + shape.half_bytes) & shape.half_mask);
    if (__builtin_expect(code > kMaxBits, false)) {
      unsigned places = load<uint16_t>(bytes);
      if (__builtin_popcount(places) != code - kMaxBits) return nullptr;
      for (const uint8_t* value = bytes + kMaskBytes; places; places &= places - 1) {
        listed_[run * kRun + __builtin_ctz(places)] = *value++;
      }
      has_listed_ = true;
    }
    return bytes + shape.bytes;
  }

  alignas(64) uint8_t packed_[kMaxWidth] = {}, listed_[kMaxWidth] = {};
  bool has_listed_ = false;
};

template <typename Vector>
FILMSTRIP_INLINE void write_rgb(const Line (&lines)[3], int x, uint8_t* red, size_t plane_bytes) {
  const Vector green = load<Vector>(lines[0].pixels + x);
  store(red + x, load<Vector>(lines[1].pixels + x) + green);
  store(red + plane_bytes + x, green);
  store(red + 2 * plane_bytes + x, load<Vector>(lines[2].pixels + x) + green);
}

inline bool decode_rows(ByteSpan tile, int width, int height, const Placement& to) {
  using Run [[gnu::vector_size(kRun)]] = uint8_t;
  static_assert(kPictureAlignment % kRun == 0);
  const int runs = count_runs(width), wanted = to.box.width();
  const int rows = std::min(height, to.box.height());
  const size_t pitch = to.picture.pitch(), plane_bytes = to.picture.plane_bytes();
  uint8_t* red = to.picture.at(0, to.box.x0, to.box.y0);

  // A row is read before its length is checked. So the last ones are read from a padded copy.
  const ptrdiff_t reach = max_row_bytes(width) + kLoadBytes;
  uint8_t tail[2 * (max_row_bytes(kMaxWidth) + kLoadBytes)];
  const uint8_t *bytes = tile.begin(), *end = tile.end();
  bool in_tail = false;

  Line lines[3];
  for (int y = 0; y < rows; ++y, red += pitch) {
    if (!in_tail && end - bytes < reach) {
      uint8_t* const copied = std::copy(bytes, end, tail);
      std::fill_n(copied, reach, 0);
      bytes = tail, end = copied, in_tail = true;
    }
    // The picture store is far larger than the caches.
    for (int plane = 0; plane < 3 && y + kRowsAhead < rows; ++plane) {
      for (int x = 0; x < wanted; x += 64) {
        __builtin_prefetch(red + kRowsAhead * pitch + plane * plane_bytes + x, 1);
      }
    }
    const int predictors = *bytes++;
    // Reading all three first lets their small stores finish before vectors load them.
    for (int plane = 0; plane < 3 && bytes; ++plane) {
      if ((predictors >> 2 * plane & 3) != kRepeat) bytes = lines[plane].read(bytes, runs);
    }
    if (predictors >> 6 || !bytes || bytes > end) return false;
    for (int plane = 0; plane < 3; ++plane) {
      const int predictor = predictors >> 2 * plane & 3;
      if (predictor != kRepeat) lines[plane].predict(predictor, wanted);
    }
    int x = 0;
    for (; x + kVectorBytes <= wanted; x += kVectorBytes) {
      write_rgb<Pixels>(lines, x, red, plane_bytes);
    }
    for (; x < wanted; x += kRun) write_rgb<Run>(lines, x, red, plane_bytes);
  }
  return rows < height || bytes == end;
}

}  // namespace filmstrip::lossless::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET

namespace filmstrip::lossless::FILMSTRIP_TARGET {

bool decode(ByteSpan tile, int width, int height, const Placement& to) {
  note_run(filmstrip::Kernel::kParse, simd::FILMSTRIP_TARGET::kInstructionSet);
  return decode_rows(tile, width, height, to);
}

}  // namespace filmstrip::lossless::FILMSTRIP_TARGET
