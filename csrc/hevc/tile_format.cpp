// Section numbers and the names in comments are those of the H.265 standard.
#include "hevc/tile_format.h"

#include <algorithm>
#include <string>

#include "hevc/bits.h"

namespace filmstrip::hevc {
namespace {

void require(bool holds, const char* what) {
  if (!holds) throw FormatError(std::string("tiles must be coded ") + what);
}

// The one NAL unit of a type in an Annex B stream.
Bytes find_nal(const Bytes& stream, NalType type) {
  static constexpr uint8_t kStartCode[] = {0, 0, 1};
  const auto next_start = [&](Bytes::const_iterator from) {
    return std::search(from, stream.end(), std::begin(kStartCode), std::end(kStartCode));
  };
  Bytes found;
  for (auto start = next_start(stream.begin()); start != stream.end();) {
    const auto first = start + sizeof kStartCode;
    auto last = start = next_start(first);
    while (last != first && last[-1] == 0) --last;
    if (last == first || *first >> 1 != type) continue;
    require(found.empty(), "under one SPS and one PPS");
    found.assign(first, last);
  }
  require(!found.empty(), "under one SPS and one PPS");
  return found;
}

void skip_golombs(BitReader& reader, int count) {
  while (count-- > 0) reader.golomb();
}

// E.2.1. Nothing in it bears on decoding.
void skip_video_usability(BitReader& reader) {
  constexpr uint32_t kExtendedAspectRatio = 255;
  if (reader.flag() && reader.bits(8) == kExtendedAspectRatio) reader.bits(32);
  if (reader.flag()) reader.flag();  // overscan
  if (reader.flag()) {
    reader.bits(4);                      // video_format, video_full_range_flag
    if (reader.flag()) reader.bits(24);  // colour description
  }
  if (reader.flag()) skip_golombs(reader, 2);  // chroma location
  reader.bits(3);                              // neutral chroma, fields
  if (reader.flag()) skip_golombs(reader, 4);  // display window
  if (reader.flag()) {                         // timing
    for (int word = 0; word < 2; ++word) reader.bits(32);
    if (reader.flag()) reader.golomb();
    require(!reader.flag(), "without HRD parameters");
  }
  if (reader.flag()) {  // bitstream restrictions
    reader.bits(3);
    skip_golombs(reader, 5);
  }
}

struct SpsHead {
  uint32_t vps_id, sps_id, width, height;
};

// 7.3.2.2, as far as pic_height_in_luma_samples.
SpsHead read_sps_head(BitReader& reader) {
  SpsHead head{};
  read_nal_type(reader);
  head.vps_id = reader.bits(4);
  require(reader.bits(4) >> 1 == 0, "in one temporal layer");
  for (int word = 0; word < 3; ++word) reader.bits(32);  // profile_tier_level
  head.sps_id = reader.golomb();
  require(reader.golomb() == 1, "as 4:2:0");
  head.width = reader.golomb();
  head.height = reader.golomb();
  return head;
}

// 7.3.3. x265 declares Main Intra, a range extensions profile that hardware may refuse, and a level
// too low for a strip. The stream is also plain Main; splice.cpp keeps it within level 5.1, High.
void write_profile(BitWriter& writer) {
  writer.bits(0b00'1'00001, 8);  // profile space, tier, profile
  writer.bits(0x60000000, 32);   // compatible with Main and Main 10
  writer.bits(0b1001, 4);        // progressive frames only
  writer.bits(0, 44);
  writer.bits(153, 8);  // 30 times the level
}

// 7.3.2.1.
void append_vps(Bytes& stream, uint32_t id, uint32_t pictures_buffered_minus1,
                uint32_t latency_plus1) {
  BitWriter vps(stream, kVps);
  vps.bits(id, 4);
  vps.bits(0b11'000000'000'1, 12);  // one layer, in this stream, with one sub-layer
  vps.bits(0xffff, 16);
  write_profile(vps);
  vps.flag(true);  // vps_sub_layer_ordering_info_present_flag
  for (const uint32_t value : {pictures_buffered_minus1, 0u, latency_plus1}) vps.golomb(value);
  vps.bits(0, 6);  // vps_max_layer_id
  vps.golomb(0);   // vps_num_layer_sets_minus1
  vps.bits(0, 2);  // no timing, no extension
  vps.align();
}

BitWriter begin_sps(Bytes& stream, const SpsHead& head) {
  BitWriter sps(stream, kSps);
  sps.bits(head.vps_id, 4);
  sps.bits(0b000'1, 4);  // one sub-layer
  write_profile(sps);
  sps.golomb(head.sps_id);
  sps.golomb(1);  // 4:2:0
  sps.golomb(head.width);
  sps.golomb(head.height);
  return sps;
}

void write_golombs(BitWriter& writer, std::initializer_list<uint32_t> values) {
  for (const uint32_t value : values) writer.golomb(value);
}

// E.2.1.
void write_video_usability(BitWriter& writer) {
  writer.bits(0b00'1'101'1'1,
              8);               // a signal of no known format, in full range, which is described:
  writer.bits(0x02'02'06, 24);  // only its matrix is known, which is BT.601's
  writer.flag(true);
  write_golombs(writer, {1, 1});  // chroma is centred
  writer.bits(0, 6);              // no fields, window, timing or restrictions
}

}  // namespace

// Whatever bears on decoding is as x265 had it in filmstrip 0.1 at normal effort, so that those
// archives merge with new ones.
Bytes make_parameter_sets(int width, int height) {
  constexpr uint32_t kPicturesBufferedMinus1 = 2, kLatencyPlus1 = 1;
  Bytes stream;
  append_vps(stream, 0, kPicturesBufferedMinus1, kLatencyPlus1);

  BitWriter sps = begin_sps(stream, {0, 0, uint32_t(width), uint32_t(height)});
  sps.flag(false);                // no conformance window
  write_golombs(sps, {0, 0, 4});  // 8 bits a sample, and for a picture's order
  sps.flag(true);                 // sps_sub_layer_ordering_info_present_flag
  write_golombs(sps, {kPicturesBufferedMinus1, 0, kLatencyPlus1});
  write_golombs(sps, {0, 2, 0, 3, 0, 0});  // units of 8 to 32, transforms of 4 to 32, no trees
  sps.bits(0, 4);                          // no scaling lists, asymmetric parts, SAO or PCM
  sps.golomb(0);                           // no reference picture sets
  sps.bits(0b0'1'1'1, 4);  // no long-term pictures; temporal prediction, strong smoothing, a VUI
  write_video_usability(sps);
  sps.flag(false);  // no extensions
  sps.align();

  BitWriter pps(stream, kPps);
  write_golombs(pps, {0, 0});     // ids
  pps.bits(0b00000'1'0, 7);       // of these, only sign_data_hiding_enabled_flag
  write_golombs(pps, {0, 0, 0});  // reference counts, and kMiddleQp
  pps.bits(0, 3);                 // no constrained prediction, transform skip or QP deltas
  write_golombs(pps, {0, 0});     // chroma's QP offsets
  pps.bits(0, 6);           // none in slices; no weights, lossless blocks, tiles or wavefronts
  pps.bits(0b1'101'00, 6);  // no deblocking, scaling lists or modified lists
  pps.golomb(0);            // log2_parallel_merge_level_minus2
  pps.bits(0, 2);           // no extensions
  pps.align();
  return stream;
}

TileFormat::TileFormat(const Bytes& parameter_sets, Bytes filler)
    : filler_(std::move(filler)),
      sps_(find_nal(parameter_sets, kSps)),
      pps_(find_nal(parameter_sets, kPps)) {
  read_sps();
  read_pps();
}

void TileFormat::read_sps() {
  BitReader reader(sps_);
  const SpsHead head = read_sps_head(reader);
  for (const uint32_t side : {head.width, head.height}) {
    require(side > 0 && side <= kMaxPictureSide && side % kBlock == 0,
            "with sides that are multiples of 32, up to 8192");
  }
  width_ = static_cast<int>(head.width);
  height_ = static_cast<int>(head.height);
  require(!reader.flag(), "without a conformance window");
  require(reader.golomb() == 0 && reader.golomb() == 0, "with 8 bits a sample");
  reader.golomb();  // log2_max_pic_order_cnt_lsb_minus4
  reader.flag();    // sps_sub_layer_ordering_info_present_flag
  pictures_buffered_minus1_ = reader.golomb();
  require(reader.golomb() == 0, "without reordering");
  latency_plus1_ = reader.golomb();
  const uint64_t log2_smallest_block = uint64_t{reader.golomb()} + 3;
  require(log2_smallest_block + reader.golomb() == 5, "in coding tree blocks of 32");
  coding_.log2_smallest_unit = static_cast<int>(log2_smallest_block);
  require(reader.golomb() == 0 && reader.golomb() == 3, "with transforms of 4 to 32");
  reader.golomb();  // max_transform_hierarchy_depth_inter
  require(reader.golomb() == 0, "without transform trees");
  require(!reader.flag(), "without scaling lists");
  reader.flag();  // amp_enabled_flag
  require(!reader.flag(), "without SAO");
  require(!reader.flag(), "without PCM");
  require(reader.golomb() == 0 && !reader.flag(), "without reference picture sets");
  reader.flag();  // sps_temporal_mvp_enabled_flag
  coding_.strong_smoothing = reader.flag();
  if (reader.flag()) skip_video_usability(reader);
  require(!reader.flag(), "without extensions");
  while (!reader.at_stop_bit()) reader.flag();
}

// 7.3.2.3.
void TileFormat::read_pps() {
  BitReader reader(pps_);
  read_nal_type(reader);
  pps_id_ = reader.golomb();
  reader.golomb();  // the SPS
  require(reader.bits(5) == 0, "without dependent slices, output flags or extra header bits");
  coding_.hides_signs = reader.flag();
  reader.flag();            // cabac_init_present_flag
  skip_golombs(reader, 2);  // reference counts
  coding_.qp = kMiddleQp + reader.signed_golomb(-kMiddleQp, kMaxQp - kMiddleQp);
  reader.flag();  // constrained_intra_pred_flag
  require(!reader.flag(), "without transform skip");
  require(!reader.flag(), "without QP deltas");
  for (int& offset : coding_.chroma_qp_offsets)
    offset = reader.signed_golomb(-kMaxChromaQpOffset, kMaxChromaQpOffset);
  coding_.slices_offset_chroma_qp = reader.flag();
  reader.bits(2);  // weighted prediction
  require(!reader.flag(), "without lossless blocks");
  require(reader.bits(2) == 0, "without H.265's own tiles or wavefronts");
  reader.flag();  // pps_loop_filter_across_slices_enabled_flag
  require(reader.bits(3) == 0b101, "without deblocking");
  require(!reader.flag(), "without scaling lists");
  reader.flag();    // lists_modification_present_flag
  reader.golomb();  // log2_parallel_merge_level_minus2
  require(reader.bits(2) == 0, "without extensions");
}

void TileFormat::require_tile_size() const {
  require(std::max(width_, height_) <= kMaxTileSide, "with sides of at most 512");
}

Bytes TileFormat::parameter_sets_for(int rows) const {
  BitReader reader(sps_);
  const SpsHead head = read_sps_head(reader);
  Bytes stream;
  append_vps(stream, head.vps_id, pictures_buffered_minus1_, latency_plus1_);
  BitWriter sps = begin_sps(stream, {head.vps_id, head.sps_id, head.width, uint32_t(rows)});
  while (!reader.at_stop_bit()) sps.flag(reader.flag());
  sps.align();

  append_start_code(stream);
  append(stream, pps_);
  return stream;
}

}  // namespace filmstrip::hevc
