// The parameter sets that an archive's tiles were coded under.
#pragma once

#include <tuple>

#include "base/span.h"

namespace filmstrip::hevc {

constexpr int kBlock = 32;  // the side of a coding tree block; tile sides are multiples of it
constexpr int kMaxPictureSide = 8192;  // of a strip
constexpr int kMaxTileSide = 512;
constexpr int kMaxQp = 51, kMiddleQp = 26, kMaxChromaQpOffset = 12;

inline constexpr char kInvalidTile[] = "a tile is not valid H.265";

// What slices need from their parameter sets. Every other choice has just one accepted value.
struct Coding {
  int log2_smallest_unit;  // of a coding unit's side
  bool strong_smoothing, hides_signs, slices_offset_chroma_qp;
  int qp, chroma_qp_offsets[2];
};

// Immutable. Tiles decode to wrong pixels, without any error, under parameter sets other than
// their own; so only tiles of one TileFormat object may share a strip.
class TileFormat {
 public:
  // `parameter_sets` is Annex B; `filler` is a flat tile. Throws FormatError, naming the feature,
  // unless tiles coded this way decode the same in a strip as alone, and the CPU can decode them.
  TileFormat(const Bytes& parameter_sets, Bytes filler);

  int width() const { return width_; }
  int height() const { return height_; }
  ByteSpan filler() const { return filler_; }
  const Coding& coding() const { return coding_; }

  // Equal for two formats if either's tiles decode the same under the other's parameter sets.
  auto meaning() const {
    const auto& [smallest, smooths, hides, slices_offset, qp, offsets] = coding_;
    return std::tuple(width_, height_, pps_id_, smallest, smooths, hides, slices_offset, qp,
                      offsets[0], offsets[1]);
  }

  // A format may also be that of a whole strip. This throws FormatError if it is too large for a
  // tile.
  void require_tile_size() const;

  // The VPS, SPS and PPS of a picture `rows` high, in Annex B.
  Bytes parameter_sets_for(int rows) const;

 private:
  void read_sps();
  void read_pps();

  Bytes filler_, sps_, pps_;
  int width_ = 0, height_ = 0;
  uint32_t pps_id_ = 0, pictures_buffered_minus1_ = 0, latency_plus1_ = 0;
  Coding coding_{};
};

// The VPS, SPS and PPS of the encoder's tiles, in Annex B.
Bytes make_parameter_sets(int width, int height);

}  // namespace filmstrip::hevc
