// The arithmetic decoder of one tile (H.265, 9.3.4.3), without a branch on any bin.
//
// The standard's 9-bit range and offset lie at the top of 64 bits. Below the offset come the next
// bits of the stream, which no subtraction reaches, so loading them twice does no harm.
#pragma once

#include "hevc/decode/scalar/contexts.h"
#include "hevc/decode/slice.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// The decoder as the standard has it, which is how scalar and vector code hand it over.
struct CabacState {
  uint32_t range, offset;
  uint32_t position;  // the bits read so far
};

inline CabacState first_state(const Slice& slice) { return {510, slice.first_offset(), 9}; }

// Of each range, rounded up.
inline constexpr std::array<uint64_t, 256> kReciprocals = [] {
  std::array<uint64_t, 256> reciprocals{};
  for (int i = 0; i < 256; ++i) reciprocals[i] = UINT64_MAX / (256 + i) + 1;
  return reciprocals;
}();

// Bypass bins, decoded ahead of need. Together they are the quotient of the offset by the range.
struct BypassBins {
  static constexpr int kMost = 45;

  // The next bins, from the top bit down.
  FILMSTRIP_INLINE uint64_t peek() const { return quotient << (64 - kMost) << used; }
  FILMSTRIP_INLINE uint32_t take(int count) {
    used += count;
    return static_cast<uint32_t>(quotient >> (kMost - used) & ((uint64_t{1} << count) - 1));
  }

  uint64_t quotient;
  int used, valid;
};

// Past the end of the slice it reads zeros.
class Cabac {
 public:
  FILMSTRIP_INLINE Cabac(const Slice& slice, CabacState state)
      : data_(slice.data.data()),
        size_(slice.size()),
        loaded_(state.position),
        range_(uint64_t{state.range} << kPoint),
        value_(uint64_t{state.offset} << kPoint) {
    refill();
  }

  FILMSTRIP_INLINE CabacState state() const {
    return {static_cast<uint32_t>(range_ >> kPoint), static_cast<uint32_t>(value_ >> kPoint),
            loaded_ - ahead_};
  }

  FILMSTRIP_INLINE bool overran() const { return state().position > 8 * uint64_t{size_}; }

  FILMSTRIP_INLINE uint32_t decision(Context& context) {
    const uint32_t before = static_cast<uint32_t>(context);
    const uint64_t entry = kPackedStates[before];
    const uint64_t lps_range = packed_lps_range(entry, range_);
    const uint64_t mps_range = range_ - lps_range;
    const uint64_t lps = -uint64_t{value_ >= mps_range};  // a mask, or compilers would branch
    value_ -= mps_range & lps;
    range_ = mps_range ^ ((mps_range ^ lps_range) & lps);
    context = Context(static_cast<uint8_t>(entry >> (lps & 8)));
    renormalise();
    return ((before >> kSymbolBit) ^ lps) & 1;
  }

  // At least `count` bins are valid. Nothing else may be decoded until `consume`.
  FILMSTRIP_INLINE BypassBins bypass(int count) {
    if (ahead_ < count) refill();
    const uint64_t reciprocal = kReciprocals[(range_ >> kPoint) - 256];
    const auto product =
        static_cast<__uint128_t>(value_ >> (kPoint - BypassBins::kMost)) * reciprocal;
    return {static_cast<uint64_t>(product >> 64), 0, ahead_};
  }

  FILMSTRIP_INLINE void consume(const BypassBins& bins) {
    value_ = (value_ << bins.used) - (bins.quotient >> (BypassBins::kMost - bins.used)) * range_;
    ahead_ -= bins.used;
  }

  // coeff_abs_level_remaining, 9.3.3.11. It renews `bins` if they run out.
  FILMSTRIP_INLINE uint32_t remainder(BypassBins& bins, int rice) {
    const auto leading_ones = [](uint64_t bits) { return __builtin_clzll(~bits); };
    int prefix = leading_ones(bins.peek());
    if (prefix > kMaxRemainderPrefix ||
        bins.used + prefix + 1 + std::max(prefix - 3, 0) + rice > bins.valid) {
      consume(bins);
      bins = bypass(BypassBins::kMost);
      prefix = leading_ones(bins.peek());
      if (prefix > kMaxRemainderPrefix) {
        // No valid level is so large. `overran` now holds, so the tile fails at this tree's end.
        loaded_ = kBeyondAnySlice;
        return 0;
      }
    }
    const int extra = std::max(prefix - 3, 0);
    bins.used += prefix + 1;
    return ((prefix - extra + (1 << extra) - 1) << rice) + bins.take(extra + rice);
  }

  // Nothing may be decoded after a true one.
  FILMSTRIP_INLINE bool terminate() {
    range_ -= uint64_t{2} << kPoint;
    if (value_ >= range_) return true;
    renormalise();
    return false;
  }

 private:
  static constexpr int kPoint = kRangePoint;
  static constexpr uint32_t kBeyondAnySlice = 3u << 30;

  FILMSTRIP_INLINE void renormalise() {
    const int shift = __builtin_clzll(range_);
    range_ <<= shift;
    value_ <<= shift;
    ahead_ -= shift;
    if (__builtin_expect(ahead_ < 0, false)) refill();
  }

  FILMSTRIP_INLINE void refill() {
    static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    uint64_t bits;
    std::memcpy(&bits, data_ + std::min(loaded_ / 8, size_), sizeof bits);
    value_ |= __builtin_bswap64(bits) << loaded_ % 8 >> (64 - kPoint + ahead_);
    loaded_ += BypassBins::kMost - ahead_;
    ahead_ = BypassBins::kMost;
  }

  const uint8_t* data_;
  uint32_t size_;
  uint32_t loaded_;  // bits of the stream, of which the last `ahead_` lie below the offset
  int ahead_ = 0;
  uint64_t range_, value_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
