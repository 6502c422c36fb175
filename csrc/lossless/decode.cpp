// The plain reference, and the choice of a form.
#include "lossless/decode.h"

#include <algorithm>
#include <bitset>

namespace filmstrip::lossless {
namespace {

// Removes the first `count` bytes and gives them; or null, if there are fewer.
const uint8_t* take(ByteSpan& bytes, size_t count) {
  if (count > bytes.size()) return nullptr;
  const uint8_t* const taken = bytes.data();
  bytes = bytes.from(count);
  return taken;
}

bool read_run(const uint8_t* bytes, int code, uint8_t* residuals) {
  if (code > kMaxBits) {
    const std::bitset<kRun> listed(bytes[0] | bytes[1] << 8);
    if (static_cast<int>(listed.count()) != code - kMaxBits) return false;
    bytes += kMaskBytes;
    for (int i = 0; i < kRun; ++i) residuals[i] = listed[i] ? *bytes++ : 0;
    return true;
  }
  for (int i = 0; i < kRun; ++i) {
    int folded = 0;
    for (int bit = 0; bit < code; ++bit) folded |= (bytes[i / 8 * code + bit] >> i % 8 & 1) << bit;
    residuals[i] = folded % 2 ? -(folded + 1) / 2 : folded / 2;
  }
  return true;
}

// `line` holds the line above, and then this one.
bool read_line(ByteSpan& bytes, int predictor, int runs, uint8_t* line) {
  if (predictor == kRepeat) return true;
  const uint8_t* const codes = take(bytes, code_bytes(runs));
  if (!codes) return false;
  uint8_t residuals[kMaxWidth];
  for (int run = 0; run < runs; ++run) {
    const int code = code_of(codes, run);
    const uint8_t* const packed = take(bytes, run_bytes(code));
    if (!packed || !read_run(packed, code, residuals + run * kRun)) return false;
  }
  uint8_t left = line[0], above_left = line[0];
  for (int x = 0; x < runs * kRun; ++x) {
    const uint8_t above = line[x];
    const int predicted = predictor == kAbove      ? above
                          : predictor == kGradient ? above + left - above_left
                                                   : left;
    line[x] = left = predicted + residuals[x];
    above_left = above;
  }
  return true;
}

}  // namespace

bool reference::decode(ByteSpan tile, int width, int height, const Placement& to) {
  note_run(filmstrip::Kernel::kParse, InstructionSet::kReference);
  uint8_t lines[3][kMaxWidth] = {};
  const int rows = std::min(height, to.box.height());
  for (int y = 0; y < rows; ++y) {
    const uint8_t* const predictors = take(tile, 1);
    if (!predictors || *predictors >> 6) return false;
    for (int plane = 0; plane < 3; ++plane) {
      if (!read_line(tile, *predictors >> 2 * plane & 3, count_runs(width), lines[plane])) {
        return false;
      }
    }
    for (int x = 0; x < to.box.width(); ++x) {
      const int green = lines[0][x], rgb[] = {lines[1][x] + green, green, lines[2][x] + green};
      for (int c = 0; c < 3; ++c) *to.picture.at(c, to.box.x0 + x, to.box.y0 + y) = rgb[c];
    }
  }
  return rows < height || tile.empty();
}

Kernel decoder_for(InstructionSet set) {
  switch (set) {
#ifdef __x86_64__
    case InstructionSet::kAvx512:
      return avx512::decode;
    case InstructionSet::kAvx2:
      return avx2::decode;
#endif
    case InstructionSet::kPortable:
      return portable::decode;
    default:
      return reference::decode;
  }
}

}  // namespace filmstrip::lossless
