// The arithmetic encoder of one tile (H.265, 9.3), without a branch on any bin.
#pragma once

#include "hevc/standard.h"
#include "simd/vectors.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// It writes words of 32 bits, each with its first bit at the top. The caller must leave room.
class CabacWriter {
 public:
  static constexpr int kMostBypassBins = 22;  // at once

  explicit CabacWriter(uint32_t* words = nullptr) : end_(words) {}

  uint32_t* end() const { return end_; }
  // The bits that are not yet in a word.
  int pending() const { return pending_; }

  FILMSTRIP_INLINE void decision(Context& context, uint32_t bin) {
    const auto before = static_cast<uint32_t>(context);
    const uint64_t entry = kPackedStates[before];
    const uint64_t lps_range = packed_lps_range(entry, range_), mps_range = range_ - lps_range;
    const uint64_t lps =
        -uint64_t{before >> kSymbolBit ^ bin};  // a mask, or compilers would branch
    context = Context(static_cast<uint8_t>(entry >> (lps & 8)));
    low_ += (mps_range & lps) >> kRangePoint;
    range_ = (mps_range & ~lps) | (lps_range & lps);
    renormalise();
  }

  // The lowest `count` bits of `bins`, from the highest down.
  FILMSTRIP_INLINE void bypass(uint32_t bins, int count) {
    low_ = (low_ << count) + (range_ >> kRangePoint) * bins;
    advance(count);
  }

  // end_of_slice_segment_flag. After a true one come the stop bit, and zeros to the end of a word.
  FILMSTRIP_INLINE void terminate(bool last) {
    range_ -= uint64_t{2} << kRangePoint;
    if (!last) return renormalise();
    low_ = ((low_ + (range_ >> kRangePoint)) | 1) << kRangeBits;
    advance(kRangeBits);
    while (pending_ != 0) low_ <<= 1, advance(1);
  }

 private:
  static constexpr int kRangeBits = 64 - kRangePoint;

  FILMSTRIP_INLINE void renormalise() {
    const int shift = __builtin_clzll(range_);
    range_ <<= shift, low_ <<= shift;
    advance(shift);
  }

  FILMSTRIP_INLINE void advance(int bits) {
    pending_ += bits;
    if (__builtin_expect(pending_ < 32, true)) return;
    pending_ -= 32;
    const uint64_t word = low_ >> (pending_ + kRangeBits);
    low_ -= word << (pending_ + kRangeBits);
    if (word >> 32) {
      for (uint32_t* carried = end_ - 1; ++*carried == 0;) --carried;
    }
    *end_++ = static_cast<uint32_t>(word);
  }

  uint64_t range_ = uint64_t{510} << kRangePoint;
  uint64_t low_ = 0;  // the pending bits, and kRangeBits more; above them, perhaps a carry
  int64_t pending_ = 0;
  uint32_t* end_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
