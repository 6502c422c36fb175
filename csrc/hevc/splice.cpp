#include "hevc/splice.h"

#include <algorithm>

#include "hevc/bits.h"

namespace filmstrip::hevc {
namespace {

// Level 5.1, High tier (H.265, A.4).
constexpr int kMaxSlices = 200;
constexpr size_t kMaxLumaSampleRate = 534'773'760;
constexpr size_t kMinCompressionRatio = 4;

constexpr size_t kMaxHeaderGrowth = 8;  // a start code and a slice address
constexpr uint32_t kIntraSlice = 2;

size_t max_picture_bytes(size_t samples) {
  return std::max(samples, kMaxLumaSampleRate / 300) * 3 / 2 / kMinCompressionRatio;
}

}  // namespace

Splicer::Splicer(const TileFormat& format, int rows)
    : format_(format),
      capacity_(std::clamp(std::min(rows, kMaxPictureSide) / format.height(), 1, kMaxSlices)),
      blocks_per_tile_((format.width() / kBlock) * (format.height() / kBlock)),
      strip_(format.parameter_sets_for(this->rows())),
      parameter_bytes_(strip_.size()) {
  while (1 << address_bits_ < capacity_ * blocks_per_tile_) ++address_bits_;
  const size_t limit = max_picture_bytes(static_cast<size_t>(format.width()) * this->rows());
  const size_t overhead =
      parameter_bytes_ + capacity_ * (format.filler().size() + kMaxHeaderGrowth);
  byte_budget_ = limit - std::min(limit, overhead);
}

void Splicer::begin() {
  strip_.resize(parameter_bytes_);
  count_ = 0;
}

// H.265, 7.3.6.1, less all that TileFormat refuses.
void Splicer::add(ByteSpan tile) {
  if (count_ == capacity_) throw std::logic_error("the strip is full");
  BitReader reader(tile);
  const int type = read_nal_type(reader);
  const bool first_slice = reader.flag();
  reader.flag();  // no_output_of_prior_pics_flag
  const uint32_t pps_id = reader.golomb();
  if ((type != kIdr && type != kIdrWithLeading) || !first_slice || reader.golomb() != kIntraSlice) {
    throw FormatError("a tile is not an IDR picture");
  }
  uint32_t qp_offsets[3];
  const int qp_count = format_.slices_offset_chroma_qp() ? 3 : 1;
  for (int i = 0; i < qp_count; ++i) qp_offsets[i] = reader.golomb();
  const ByteSpan slice_data = reader.align();

  BitWriter writer(strip_, kIdr);
  writer.flag(count_ == 0);
  writer.flag(false);
  writer.golomb(pps_id);
  if (count_ > 0) writer.bits(count_ * blocks_per_tile_, address_bits_);
  writer.golomb(kIntraSlice);
  for (int i = 0; i < qp_count; ++i) writer.golomb(qp_offsets[i]);
  writer.align();
  append(strip_, slice_data);
  ++count_;
}

ByteSpan Splicer::finish() {
  while (count_ < capacity_) add(format_.filler());
  return strip_;
}

}  // namespace filmstrip::hevc
