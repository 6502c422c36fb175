#include "hevc/splice.h"

#include <algorithm>

#include "hevc/bits.h"
#include "hevc/slice_header.h"

namespace filmstrip::hevc {
namespace {

// Level 5.1, High tier (H.265, A.4).
constexpr int kMaxSlices = 200;
constexpr size_t kMaxLumaSampleRate = 534'773'760;
constexpr size_t kMinCompressionRatio = 4;

constexpr size_t kMaxHeaderGrowth = 8;  // a start code and a slice address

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

size_t Splicer::least_byte_budget(const TileFormat& format) {
  size_t least = SIZE_MAX;
  for (int rows = format.height(); rows <= kMaxPictureSide; rows += format.height())
    least = std::min(least, Splicer(format, rows).byte_budget());
  return least;
}

void Splicer::begin() {
  strip_.resize(parameter_bytes_);
  count_ = 0;
}

void Splicer::add(ByteSpan tile) {
  if (count_ == capacity_) throw std::logic_error("the strip is full");
  const SliceHeader header = read_slice_header(format_, tile);
  BitWriter writer(strip_, kIdr);
  writer.flag(count_ == 0);
  writer.flag(false);
  writer.golomb(header.pps_id);
  if (count_ > 0) writer.bits(count_ * blocks_per_tile_, address_bits_);
  writer.golomb(kIntraSlice);
  writer.signed_golomb(header.qp_delta);
  if (format_.coding().slices_offset_chroma_qp) {
    for (const int offset : header.chroma_qp_offsets) writer.signed_golomb(offset);
  }
  writer.align();
  append(strip_, header.data);
  ++count_;
}

ByteSpan Splicer::finish() {
  while (count_ < capacity_) add(format_.filler());
  return strip_;
}

}  // namespace filmstrip::hevc
