// The parameter sets that an archive's tiles were coded under.
#pragma once

#include "base/span.h"

namespace filmstrip::hevc {

constexpr int kBlock = 32;  // the side of a coding tree block; tile sides are multiples of it
constexpr int kMaxPictureSide = 8192;

// Immutable. Tiles decode to wrong pixels, without any error, under parameter sets other than
// their own; so only tiles of one TileFormat object may share a strip.
class TileFormat {
 public:
  // `parameter_sets` is Annex B; `filler` is a flat tile. Throws FormatError unless tiles coded
  // this way are sure to decode the same in a strip as alone.
  TileFormat(const Bytes& parameter_sets, Bytes filler);

  int width() const { return width_; }
  int height() const { return height_; }
  ByteSpan filler() const { return filler_; }
  bool slices_offset_chroma_qp() const { return slices_offset_chroma_qp_; }

  // The VPS, SPS and PPS of a picture `rows` high, in Annex B.
  Bytes parameter_sets_for(int rows) const;

 private:
  void read_sps();
  void read_pps();

  Bytes filler_, sps_, pps_;
  int width_ = 0, height_ = 0;
  uint32_t pictures_buffered_minus1_ = 0, latency_plus1_ = 0;
  bool slices_offset_chroma_qp_ = false;
};

}  // namespace filmstrip::hevc
