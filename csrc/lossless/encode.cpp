// It works on a run at a time, which is the vector that every processor has.
#include "lossless/encode.h"

#include <algorithm>
#include <string>

#include "base/crc32c.h"
#include "base/errors.h"
#include "lossless/vector/bits.h"

namespace filmstrip::lossless {
namespace {

using namespace portable;
static_assert(kVectorBytes == kRun);

// A run that lists its residuals is slower to decode, so it has to save this many bytes.
constexpr int kLeastSaving = 3;

// One plane of one row, after a pixel that stands to the left of its first.
struct Line {
  uint8_t* pixels() { return bytes + kRun; }
  const uint8_t* pixels() const { return bytes + kRun; }

  uint8_t bytes[kRun + kMaxWidth] = {};
};

// A line under one predictor.
class Attempt {
 public:
  void make(Predictor predictor, const Line& line, const Line& above, int width) {
    constexpr Residuals kPlaces{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    runs_ = count_runs(width), predictor_ = predictor, run_bytes_ = 0;
    for (int run = 0, x = 0; run < runs_; ++run, x += kRun) {
      const uint8_t *own = line.pixels() + x, *upper = above.pixels() + x;
      Pixels values = load<Pixels>(own);
      if (predictor != kLeft) values -= load<Pixels>(upper);
      if (predictor != kAbove) values -= load<Pixels>(own - 1);
      if (predictor == kGradient) values += load<Pixels>(upper - 1);
      if (width - x < kRun) values &= Pixels(kPlaces < static_cast<int8_t>(width - x));
      residuals_[run] = values;
      run_bytes_ += run_bytes(codes_[run] = choose_code(values));
    }
  }

  int cost() const { return run_bytes_; }
  Predictor predictor() const { return predictor_; }

  // Gives the end of the line. It may write 8 bytes beyond that.
  uint8_t* write(uint8_t* to) const {
    for (int run = 0; run < runs_; run += 2) {
      *to++ = codes_[run] | (run + 1 < runs_ ? codes_[run + 1] << 4 : 0);
    }
    for (int run = 0; run < runs_; to += run_bytes(codes_[run++])) {
      if (codes_[run] > kMaxBits) {
        write_listed(residuals_[run], to);
      } else {
        const Halves halves = pack(residuals_[run]);
        store<uint64_t>(to, halves[0]);
        store<uint64_t>(to + codes_[run], halves[1]);
      }
    }
    return to;
  }

 private:
  static int choose_code(Pixels residuals) {
    const Halves halves = pack(residuals), ones = Halves(residuals != 0) & kEachByte;
    const uint64_t both = halves[0] | halves[1];
    if (both == 0) return 0;
    const int bits = 8 - __builtin_clzll(both) / 8;
    const int listed = (ones[0] + ones[1]) * kEachByte >> 56;
    const bool few = listed <= kMaxListed && kMaskBytes + listed + kLeastSaving <= run_bytes(bits);
    return few ? kMaxBits + listed : bits;
  }

  static void write_listed(Pixels residuals, uint8_t* to) {
    uint16_t places = 0;
    for (int i = 0, count = 0; i < kRun; ++i) {
      if (residuals[i] == 0) continue;
      places |= 1 << i;
      to[kMaskBytes + count++] = residuals[i];
    }
    store(to, places);
  }

  Predictor predictor_;
  int runs_, run_bytes_;
  uint8_t codes_[kMaxWidth / kRun];
  Pixels residuals_[kMaxWidth / kRun];
};

// Appends the line in its shortest form. A tie goes to the predictor that is quickest to decode.
Predictor write_line(Line& line, Line& above, int width, uint8_t*& to) {
  if (std::equal(line.pixels(), line.pixels() + width, above.pixels())) return kRepeat;
  line.pixels()[-1] = above.pixels()[-1] = above.pixels()[0];
  Attempt attempts[3];
  const Attempt* best = attempts;
  for (const Predictor predictor : {kAbove, kGradient, kLeft}) {
    Attempt& attempt = attempts[predictor - kAbove];
    attempt.make(predictor, line, above, width);
    if (attempt.cost() < best->cost()) best = &attempt;
  }
  to = best->write(to);
  return best->predictor();
}

// Gives the end of the tile.
uint8_t* write_tile(const Image& image, int left, int top, int width, int height, uint8_t* to) {
  Line rows[2][3];
  for (int y = 0; y < height; ++y) {
    Line(&lines)[3] = rows[y % 2], (&above)[3] = rows[1 - y % 2];
    const uint8_t* rgb = image.at(left, top + y);
    for (int x = 0, step = image.pixel_bytes; x < width; ++x, rgb += step) {
      const uint8_t green = lines[0].pixels()[x] = rgb[1];
      lines[1].pixels()[x] = rgb[0] - green;
      lines[2].pixels()[x] = rgb[2] - green;
    }
    uint8_t& predictors = *to++ = 0;
    for (int plane = 0; plane < 3; ++plane) {
      predictors |= write_line(lines[plane], above[plane], width, to) << 2 * plane;
    }
  }
  return to;
}

}  // namespace

Tiles encode(const Image& image, int tile_width, int tile_height) {
  if (tile_width < 1 || tile_width > kMaxWidth || tile_width % kRun || tile_height < 1) {
    throw ArgumentError("lossless tiles cannot be " + std::to_string(tile_width) + "x" +
                        std::to_string(tile_height));
  }
  Tiles tiles;
  const size_t rows = std::min(tile_height, image.height);
  Bytes buffer(rows * max_row_bytes(std::min(tile_width, image.width)) + sizeof(uint64_t));
  for (int top = 0; top < image.height; top += rows) {
    for (int left = 0; left < image.width; left += tile_width) {
      const uint8_t* end = write_tile(image, left, top, std::min(tile_width, image.width - left),
                                      std::min(tile_height, image.height - top), buffer.data());
      const ByteSpan tile(buffer.data(), end - buffer.data());
      append(tiles.data, tile);
      tiles.lengths.push_back(tile.size());
      tiles.crcs.push_back(crc32c(tile));
    }
  }
  return tiles;
}

}  // namespace filmstrip::lossless
