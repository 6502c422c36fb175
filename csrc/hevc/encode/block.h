// A block of many tiles at once.
//
// Note [A tile in each lane]
// Each 16-bit lane of a vector belongs to one tile, and a vector holds the same sample of all of
// them. Every lane works on the same block at the same time, so prediction, transforms and
// quantising are plain arithmetic on whole vectors, and where lanes choose differently, a mask
// picks. Nothing crosses lanes and nothing is a float. So a tile's bytes depend on that tile alone,
// whatever the width of the vectors and whatever the other lanes hold.
#pragma once

#include "hevc/standard.h"
#include "hevc/tile_format.h"
#include "simd/words.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

using namespace simd::FILMSTRIP_TARGET;

constexpr int log2_of(unsigned value) { return 31 - __builtin_clz(value); }

// Rate and distortion together, in sixteenths of a bit. Sums stop at the largest value.
using Costs = UnsignedWords;

template <int kSize>
struct Square {
  // Without a spare column, those of large squares would crowd into a few of the cache's sets.
  static constexpr int kPitch = kSize + (kSize > 8);

  FILMSTRIP_INLINE Words* operator[](int y) { return samples + y * kPitch; }
  FILMSTRIP_INLINE const Words* operator[](int y) const { return samples + y * kPitch; }

  Words samples[kSize * kPitch];
};

// One plane of a coding tree block. Chroma fills a quarter of it.
using TreePlane = Square<kBlock>;

FILMSTRIP_INLINE void copy_where(Words mask, const Words* from, int count, Words* to) {
  for (int i = 0; i < count; ++i) to[i] = mask ? from[i] : to[i];
}

FILMSTRIP_INLINE void fill_where(Words mask, Words value, int count, Words* to) {
  for (int i = 0; i < count; ++i) to[i] = mask ? value : to[i];
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
