// The header of a tile's one slice (H.265, 7.3.6.1), less all that TileFormat refuses.
#pragma once

#include "hevc/bits.h"
#include "hevc/tile_format.h"

namespace filmstrip::hevc {

constexpr uint32_t kIntraSlice = 2;

struct SliceHeader {
  uint32_t pps_id;
  int qp_delta, chroma_qp_offsets[2];
  ByteSpan data;  // what follows the header, still escaped
};

// Throws FormatError if `tile` does not start as a tile should.
inline SliceHeader read_slice_header(const TileFormat& format, ByteSpan tile) {
  const Coding& coding = format.coding();
  SliceHeader header{};
  BitReader reader(tile);
  const int type = read_nal_type(reader);
  const bool first_slice = reader.flag();
  reader.flag();  // no_output_of_prior_pics_flag
  header.pps_id = reader.golomb();
  if ((type != kIdr && type != kIdrWithLeading) || !first_slice || reader.golomb() != kIntraSlice) {
    throw FormatError("a tile is not an IDR picture");
  }
  header.qp_delta = reader.signed_golomb(-coding.qp, kMaxQp - coding.qp);
  if (coding.slices_offset_chroma_qp) {
    for (int& offset : header.chroma_qp_offsets) {
      offset = reader.signed_golomb(-kMaxChromaQpOffset, kMaxChromaQpOffset);
    }
  }
  header.data = reader.align();
  return header;
}

// The start of a tile's NAL unit, under the parameter sets of make_parameter_sets.
inline Bytes make_slice_header(int qp) {
  Bytes stream;
  BitWriter writer(stream, kIdr);
  writer.bits(0b10, 2);  // the first slice, and no_output_of_prior_pics_flag
  writer.golomb(0);      // the PPS
  writer.golomb(kIntraSlice);
  writer.signed_golomb(qp - kMiddleQp);
  writer.align();
  return {stream.begin() + kStartCodeBytes, stream.end()};
}

}  // namespace filmstrip::hevc
