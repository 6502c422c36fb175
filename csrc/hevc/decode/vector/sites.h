// Where blocks lie in the frame, and which neighbours they can be predicted from (H.265, 6.4.1).
// A small block would spend longer on this than on its pixels, so it is done for many at once.
#pragma once

#include "hevc/decode/frame.h"
#include "hevc/decode/parsed_tile.h"
#include "hevc/decode/vector/small_tables.h"
#include "simd/masks.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

using namespace simd::FILMSTRIP_TARGET;

struct Sites {
  static constexpr int kCount = 64;

  FILMSTRIP_INLINE void find(const Block* blocks, size_t count, uint32_t tile_width) {
    static_assert(kLanes <= ParsedTile::kSpare && sizeof(Block) == 8 && offsetof(Block, mode) == 6);
    for (size_t i = 0; i < count; i += kLanes) {
      const auto [place, kind] = load_alternate(blocks + i);
      const Lanes x = place & 0xffff, y = place >> 16, size = shift_left(splat(1), kind & 255);
      const Lanes plane = kind >> 8 & 255, mode = kind >> 16 & 255, chroma = min(plane, splat(1));

      const Lanes tree = shift_right(splat(kBlock), chroma);
      const Mask has_left = nonzero(x), has_above = nonzero(y);
      const Mask has_below_left = has_left & less(alignment(y + size, tree), alignment(x, tree));
      const Mask has_above_right =
          (has_above & less(x + size, shift_right(splat(tile_width), chroma))) -
          less(alignment(y, tree), alignment(x + size, tree));
      const Mask looks_below = less(mode, small::kFirstUsingCorner) | less(4, size);
      store(has + i, where(has_left, small::kHasLeft) | where(has_above, small::kHasAbove) |
                         where(has_above_right, small::kHasAboveRight) |
                         where(looks_below - has_below_left, small::kLacksBelowLeft));

      const Lanes plane_start = (plane + chroma) * Frame::kPlaneStep;
      const Lanes own = Frame::kPixels + y * Frame::kPitch + plane_start + x;
      const Lanes beside = Frame::kLastColumns + plane_start + y;
      store(pixels + i, own);
      store(left + i, beside);
      // In the first row, the pixel to the left stands in for the corner.
      store(third + i, select(looks_below, beside + 4,
                              select(has_above, own - (Frame::kPitch + 4), beside - 3)));
      store(prediction + i, chroma * kModes + mode);
    }
  }

  // The side of the largest block that could start there. It tells which quadrant is coded first.
  FILMSTRIP_INLINE static Lanes alignment(Lanes at, Lanes tree) {
    return (at | tree) & -(at | tree);
  }

  alignas(64) uint32_t has[kCount];  // small::Has
  // Offsets in the frame. A block must replace its `left` with its own last column.
  uint32_t pixels[kCount], left[kCount];
  // For 4x4 blocks: the offset of the third four references, and the index of the prediction.
  uint32_t third[kCount], prediction[kCount];
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
