// The fast parsers' contexts.
//
// A context is a byte, and four make a group. A tile's group fills one lane of a vector, whose
// other lanes hold that group of other tiles. So scalar and vector code share one home for each
// context.
#pragma once

#include <cstring>

#include "hevc/standard.h"
#include "simd/vectors.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

using namespace simd::FILMSTRIP_TARGET;

// How many tiles the lanes hold: see lanes/states.h.
constexpr int kTiles = 2 * kLanes;

// Contexts that run on from one group into the next are indexed from the first.
enum Group {
  kSplitCu,
  kUnitFlags,  // indexed by UnitFlag
  kCodedSubBlock,
  kCbfLuma,
  kLastX,                     // 4x4 luma, then chroma, then three groups for larger luma
  kLastY = kLastX + 5,        // the same
  kSigDc = kLastY + 5,        // luma's and chroma's
  kSigSmall,                  // the rest of a 4x4 block: two groups for luma, two for chroma
  kSigLarge = kSigSmall + 4,  // a group for each three of the standard's: luma's six, chroma's two
  kGreater1 = kSigLarge + 8,  // a group for each set
  kGreater2 = kGreater1 + 6,  // a context for each set
  kGroups = kGreater2 + 2
};
enum UnitFlag { kPartMode, kPrevIntraLumaPred, kIntraChromaPredMode, kCbfChroma };

struct alignas(64) ContextMemory {
  Context groups[kGroups][kTiles][4] = {};
};

// One tile's.
class Contexts {
 public:
  Contexts(ContextMemory& memory, int lane)
      : first_(reinterpret_cast<Context*>(&memory) + 4 * lane) {}

  static constexpr unsigned offset(unsigned index) { return index / 4 * 4 * kTiles + index % 4; }
  FILMSTRIP_INLINE Context* group(int number) const { return first_ + number * 4 * kTiles; }
  FILMSTRIP_INLINE Context& at(int first_group, unsigned index) const {
    return group(first_group)[offset(index)];
  }

  // 9.3.2.2.
  void reset(int qp) const {
    const auto fill = [&](int group, const uint8_t* values, int count, int first = 0) {
      for (int i = 0; i < count; ++i) at(group, first + i) = initial_context(values[i], qp);
    };
    fill(kSplitCu, initial::kSplitCu, 3);
    fill(kUnitFlags, initial::kPartMode, 1, kPartMode);
    fill(kUnitFlags, initial::kPrevIntraLumaPred, 1, kPrevIntraLumaPred);
    fill(kUnitFlags, initial::kIntraChromaPredMode, 1, kIntraChromaPredMode);
    fill(kUnitFlags, initial::kCbfChroma, 1, kCbfChroma);
    fill(kCodedSubBlock, initial::kCodedSubBlock, 4);
    fill(kCbfLuma, initial::kCbfLuma, 2);
    for (const int group : {kLastX, kLastY}) {
      fill(group, initial::kLastPrefix, 3);
      fill(group + 1, initial::kLastPrefix + 15, 3);
      fill(group + 2, initial::kLastPrefix + 3, 12);
    }
    for (int chroma = 0; chroma < 2; ++chroma) {
      const uint8_t* values = initial::kSigCoeff + 27 * chroma;
      fill(kSigDc, values, 1, chroma);
      fill(kSigSmall + 2 * chroma, values + 1, 8);
      for (int i = 0; i < (chroma ? 2 : 6); ++i)
        fill(kSigLarge + 6 * chroma + i, values + 9 + 3 * i, 3);
    }
    fill(kGreater1, initial::kGreater1, 24);
    fill(kGreater2, initial::kGreater2, 6);
  }

 private:
  Context* first_;
};

// 9.3.4.2.5. A sub-block's sig_coeff_flags use one run of contexts, in one of five patterns: one
// for each set of coded neighbours, and one for 4x4 blocks. A block's first coefficient uses
// kSigDc.
constexpr int kSmallPattern = 4, kPatterns = 5;

constexpr int sig_context(Scan scan, int pattern, int position) {
  const auto [x, y] = kScanOrders[2][scan].cell[position];
  if (pattern != kSmallPattern) return sub_block_context(x, y, pattern);
  return position == 0 ? 0 : kSmallBlockContexts[y][x] - 1;
}

// The first group of that run. In luma blocks larger than 4x4, all sub-blocks but the first use the
// group after it.
constexpr int sig_group(int log2_size, bool chroma, Scan scan) {
  if (log2_size == 2) return kSigSmall + 2 * chroma;
  if (chroma) return kSigLarge + 6 + (log2_size > 3);
  return kSigLarge + (log2_size > 3 ? 4 : scan == kDiagonal ? 0 : 2);
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
