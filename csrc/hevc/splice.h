// The splice: tiles from any images become the slices of one tall picture, a strip.
//
// A tile is a whole IDR picture of one slice. Nothing is predicted or filtered across slices, so
// it decodes to the same pixels at any place in a strip. Only its slice header has to change.
#pragma once

#include "hevc/tile_format.h"

namespace filmstrip::hevc {

// Makes one strip at a time. The format must outlive it.
class Splicer {
 public:
  // Strips hold the whole tiles that fit in `rows`: at least one, and no more than the level
  // allows.
  Splicer(const TileFormat& format, int rows);

  int rows() const { return capacity_ * format_.height(); }
  int capacity() const { return capacity_; }
  // The bytes of tiles that keep a strip within its level.
  size_t byte_budget() const { return byte_budget_; }

  // The smallest such budget, of strips of any height.
  static size_t least_byte_budget(const TileFormat& format);

  void begin();
  // Throws FormatError, and adds nothing, if `tile` does not start as a tile should.
  void add(ByteSpan tile);
  // The strip in Annex B, with its parameter sets; valid until the next `begin`. It is filled up
  // with flat tiles, because a decoder silently shows stale pixels where a slice is missing.
  ByteSpan finish();

 private:
  const TileFormat& format_;
  int capacity_, blocks_per_tile_, address_bits_ = 0, count_ = 0;
  Bytes strip_;
  size_t parameter_bytes_, byte_budget_;
};

}  // namespace filmstrip::hevc
