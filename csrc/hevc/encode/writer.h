// Writes what the search chose, as a slice's data (H.265, 7.3.8). Vector code first turns all
// lanes' levels into flags and remainders, and scalar code then codes those, lane by lane.
#pragma once

#include <memory>

#include "hevc/bits.h"
#include "hevc/encode/cabac.h"
#include "hevc/encode/search.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// The syntax elements of a sub-block (7.3.8.11). Levels are coded from position 15 down.
struct SubBlockSyntax {
  static constexpr int kGreater2Bit = 8, kRiceBits = 3;

  FILMSTRIP_INLINE void find(const SubBlockLevels& levels) {
    UnsignedWords positions{}, negatives{}, flags{}, escaped{};
    UnsignedWords flag = unsigned_words(1);  // where the next greater1 flag goes
    Words rice{}, rice_limit = words(3), greater2{};
#pragma GCC unroll 4
    for (int n = 15; n >= 0; --n) {
      const Words magnitude = abs(levels[n]), present = magnitude > 0;
      const Words flagged = flag < unsigned_words(1 << 8), greater1 = flagged & (magnitude > 1);
      const Words base = flagged ? (flags == 0 ? words(3) : words(2)) : words(1);
      positions = 2 * positions - UnsignedWords(present);
      negatives = present ? 2 * negatives - UnsignedWords(levels[n] < 0) : negatives;
      escaped = escaped >> 1 | (UnsignedWords(magnitude >= base) << 15);
      remainders[15 - n] = max(magnitude - base, Words{}) << kRiceBits | rice;
      greater2 |= (base == 3) & (magnitude > 2);
      flags |= flag & UnsignedWords(greater1);
      flag = present ? 2 * flag : flag;
      const Words grows = (magnitude > rice_limit) & (rice < 4);
      rice -= grows, rice_limit += rice_limit & grows;
    }
    significant = positions, signs = negatives, escapes = escaped;
    greater = flags | (UnsignedWords(greater2) & unsigned_words(1 << kGreater2Bit));
  }

  UnsignedWords significant;  // a bit for each position
  UnsignedWords signs;        // a bit for each level, with the first one's highest
  UnsignedWords greater;      // the greater1 flags from the lowest bit up, and the greater2 flag
  UnsignedWords escapes;      // a bit for each of the `remainders` that is coded
  Words remainders[16];       // each with its Rice parameter below it
};

// 9.3.3.11: the bins of coeff_abs_level_remaining, and below them their count.
struct RemainderCodes {
  static constexpr int kCountBits = 5;

  constexpr RemainderCodes() {
    for (int value = 0; value <= INT16_MAX >> kLog2Step; ++value) {
      for (int rice = 0; rice <= 4; ++rice) {
        const bool escaped = value >= 4 << rice;
        const int rest = escaped ? value - (2 << rice) : value;
        const int suffix_bits = escaped ? log2_of(rest) : rice;
        const int ones = escaped ? suffix_bits - rice + 3 : value >> rice;
        const uint32_t bins = ((2 << ones) - 2) << suffix_bits | (rest & ((1 << suffix_bits) - 1));
        at[value << SubBlockSyntax::kRiceBits | rice] =
            bins << kCountBits | (ones + 1 + suffix_bits);
      }
    }
  }
  uint32_t at[((INT16_MAX >> kLog2Step) + 1) << SubBlockSyntax::kRiceBits] = {};
};
inline constexpr RemainderCodes kRemainderCodes;

// 9.3.4.2.5, by the scan; the coded neighbours, or 4 for a 4x4 block; and the position.
struct SignificancePatterns {
  static constexpr int kSmall = 4;

  constexpr SignificancePatterns() {
    for (int scan = 0; scan < 3; ++scan) {
      for (int n = 0; n < 16; ++n) {
        const auto [x, y] = kScanOrders[2][scan].cell[n];
        for (int i = 0; i < kSmall; ++i)
          at[scan][i][n] = static_cast<uint8_t>(sub_block_context(x, y, i));
        at[scan][kSmall][n] = kSmallBlockContexts[y][x];
      }
    }
  }
  uint8_t at[3][kSmall + 1][16] = {};
};
inline constexpr SignificancePatterns kSignificancePatterns;

// A coding tree block of all lanes, ready to be written.
struct TreeSyntax {
  void find(const Choices& from) {
    choices = &from;
    for (int cell = 0; cell < Choices::kCells; ++cell) cells[cell].find(from.levels[cell]);
  }

  SubBlockSyntax cells[Choices::kCells];
  const Choices* choices;
};

// One lane's slice data.
class SliceWriter {
 public:
  void start(const TreeSyntax& tree, int lane, int qp, int trees) {
    tree_ = &tree, lane_ = lane;
    // Far more than a block can take: no sample has more than 64 bits.
    words_.reset(new uint32_t[trees * Choices::kCells * 16 * 2]);
    cabac_ = CabacWriter(words_.get());
    reset(split_cu_, initial::kSplitCu, qp), reset(part_mode_, initial::kPartMode, qp);
    reset(prev_intra_luma_pred_, initial::kPrevIntraLumaPred, qp);
    reset(intra_chroma_pred_mode_, initial::kIntraChromaPredMode, qp);
    reset(cbf_luma_, initial::kCbfLuma, qp), reset(cbf_chroma_, initial::kCbfChroma, qp);
    for (auto& contexts : last_prefix_) reset(contexts, initial::kLastPrefix, qp);
    reset(coded_sub_block_, initial::kCodedSubBlock, qp), reset(sig_coeff_, initial::kSigCoeff, qp);
    reset(greater1_, initial::kGreater1, qp), reset(greater2_, initial::kGreater2, qp);
  }

  // Gives the bits that the coding tree block at (x, y) took.
  int write_tree(int x, int y, bool last) {
    const int before = bits();
    if (x == 0) std::fill_n(left_sizes_, kBlock / 8, kNoNeighbour);
    if (y == 0) std::fill_n(above_sizes_ + x / 8, kBlock / 8, kNoNeighbour);
    for (int unit = 0; unit < 16;) unit += write_unit(unit, above_sizes_ + x / 8);
    const int taken = bits() - before;
    cabac_.terminate(last);
    return taken;
  }

  // With emulation prevention (7.4.2).
  void append_to(Bytes& nal_unit) const {
    size_t size = nal_unit.size();
    nal_unit.resize(size + 6 * (cabac_.end() - words_.get()));
    uint8_t* const bytes = nal_unit.data();
    int zeros = 0;
    for (const uint32_t* word = words_.get(); word != cabac_.end(); ++word) {
      const bool last = word + 1 == cabac_.end();
      for (int used = 0; used < 32 && !(last && *word << used == 0); used += 8) {
        const uint8_t byte = *word << used >> 24;
        if (zeros >= 2 && byte <= kEscape) bytes[size++] = kEscape, zeros = 0;
        bytes[size++] = byte;
        zeros = byte == 0 ? zeros + 1 : 0;
      }
    }
    nal_unit.resize(size);
  }

 private:
  static constexpr uint8_t kNoNeighbour = UINT8_MAX;

  template <size_t kCount>
  static void reset(Context (&contexts)[kCount], const uint8_t (&values)[kCount], int qp) {
    for (size_t i = 0; i < kCount; ++i) contexts[i] = initial_context(values[i], qp);
  }

  int bits() const { return 32 * static_cast<int>(cabac_.end() - words_.get()) + cabac_.pending(); }
  uint32_t significant(int cell) const { return tree_->cells[cell].significant[lane_]; }

  // A bit for each of a block's sub-blocks that has levels.
  FILMSTRIP_INLINE uint64_t coded_sub_blocks(int cell, int log2_size) const {
    uint64_t coded = 0;
    for (int i = (1 << 2 * (log2_size - 2)) - 1; i >= 0; --i)
      coded = 2 * coded + (significant(cell + i) != 0);
    return coded;
  }

  // 7.3.8.4 to 7.3.8.10: the coding unit that starts at the `unit`th 8x8, and the splits that lead
  // to it. Gives how many 8x8 it covers.
  FILMSTRIP_INLINE int write_unit(int unit, uint8_t* above_sizes) {
    const Choices& choices = *tree_->choices;
    CabacWriter cabac = cabac_;  // so that it stays in registers
    const int log2_luma = choices.log2_sizes[unit][lane_], log2_size = std::max(log2_luma, 3);
    uint8_t* const left = left_sizes_ + ((unit >> 1 & 1) | (unit >> 2 & 2));
    uint8_t* const above = above_sizes + ((unit & 1) | (unit >> 1 & 2));
    for (int log2 = 3 + __builtin_ctz(unit | 16) / 2; log2 >= std::max(log2_size, 4); --log2)
      cabac.decision(split_cu_[(*left < log2) + (*above < log2)], log2 > log2_size);
    for (int i = 0; i < 1 << (log2_size - 3); ++i)
      left[i] = above[i] = static_cast<uint8_t>(log2_size);
    if (log2_size == 3) cabac.decision(part_mode_[0], log2_luma == 3);

    const int parts = log2_luma == 2 ? 4 : 1, luma = 4 * unit;
    uint32_t bins = 0, count = 0;
    for (int i = 0; i < parts; ++i) {
      const int code = choices.mode_codes[luma + i][lane_];
      const bool listed = code < Choices::kCandidates;
      const int length = 0x5221 >> 4 * std::min(code, Choices::kCandidates) & 15;
      cabac.decision(prev_intra_luma_pred_[0], listed);
      bins = bins << length | (code + (code > 0) - 4 * !listed), count += length;
    }
    cabac.bypass(bins, count);
    const int cb = Choices::kFirstCells[1] + unit, cr = Choices::kFirstCells[2] + unit;
    const int chroma_code = choices.mode_codes[cb][lane_];
    const bool own_mode = chroma_code != Choices::kSameAsLuma;
    cabac.decision(intra_chroma_pred_mode_[0], own_mode);
    cabac.bypass(chroma_code & 3, 2 * own_mode);

    const uint64_t coded_cb = coded_sub_blocks(cb, log2_size - 1);
    const uint64_t coded_cr = coded_sub_blocks(cr, log2_size - 1);
    cabac.decision(cbf_chroma_[0], coded_cb != 0);
    cabac.decision(cbf_chroma_[0], coded_cr != 0);
    for (int i = 0; i < parts + 2; ++i) {
      const bool chroma = i >= parts;
      const int cell = !chroma ? luma + i : i == parts ? cb : cr;
      const uint64_t coded = !chroma      ? coded_sub_blocks(cell, log2_luma)
                             : i == parts ? coded_cb
                                          : coded_cr;
      if (!chroma) cabac.decision(cbf_luma_[parts == 1], coded != 0);
      if (coded) write_block(cabac, cell, chroma ? log2_size - 1 : log2_luma, chroma, coded);
    }
    cabac_ = cabac;
    return 1 << 2 * (log2_size - 3);
  }

  // 7.3.8.11.
  FILMSTRIP_INLINE void write_block(CabacWriter& cabac, int cell, int log2_size, bool chroma,
                                    uint64_t coded) {
    const int scan = tree_->choices->scans[cell][lane_];
    const ScanOrder& order = kScanOrders[log2_size - 2][scan];
    const auto& kept_at = kScanOrders[log2_size - 2][kDiagonal].index;
    // Only the horizontal scan of 2x2 sub-blocks differs from the order in which they are kept.
    if (scan == kHorizontal) coded = (coded & 9) | (coded & 2) << 1 | (coded & 4) >> 1;
    const int last_index = 63 - __builtin_clzll(coded);
    Context* const sig_first = sig_coeff_ + 27 * chroma;
    const int for_size = log2_size == 2      ? 0
                         : chroma            ? (log2_size == 3 ? 9 : 12)
                         : log2_size > 3     ? 21
                         : scan == kDiagonal ? 9
                                             : 15;
    uint32_t rows = 0, columns = 0;  // whether the latest sub-block in each was coded
    bool had_greater1 = false;
    for (int index = last_index; index >= 0; --index) {
      const auto [x, y] = order.cell[index];
      const SubBlockSyntax& syntax = tree_->cells[cell + kept_at[y][x]];
      const uint32_t positions = syntax.significant[lane_];
      const uint32_t neighbours = (rows >> y & 1) | (columns >> x & 1) << 1;
      const bool flagged = index < last_index && index > 0;
      int n = 16;
      if (index == last_index) {
        n = log2_of(positions);
        const ScanOrder::Cell within = kScanOrders[2][scan].cell[n];
        write_last_position(cabac, 4 * x + within.x, 4 * y + within.y, log2_size, chroma, scan);
      } else if (flagged) {
        cabac.decision(coded_sub_block_[2 * chroma + (neighbours > 0)], positions != 0);
        rows &= ~(1 << y), columns &= ~(1 << x);
        if (positions == 0) continue;
      }
      rows |= 1 << y, columns |= 1 << x;

      const bool later_luma = !chroma && index > 0;
      Context* const contexts = sig_first + for_size + 3 * later_luma;
      const uint8_t* pattern =
          kSignificancePatterns
              .at[scan][log2_size == 2 ? SignificancePatterns::kSmall : neighbours];
      const bool codes_first = n > 0 && !(flagged && positions == 1);
      while (--n > 0) cabac.decision(contexts[pattern[n]], positions >> n & 1);
      if (codes_first) cabac.decision(index > 0 ? contexts[pattern[0]] : *sig_first, positions & 1);
      if (positions != 0)
        had_greater1 =
            write_levels(cabac, syntax, positions, 4 * chroma + 2 * later_luma + had_greater1);
    }
  }

  // 9.3.4.2.3.
  FILMSTRIP_INLINE void write_last_position(CabacWriter& cabac, int x, int y, int log2_size,
                                            bool chroma, int scan) {
    const int offset = chroma ? 15 : 3 * (log2_size - 2) + ((log2_size - 1) >> 2);
    const int shift = chroma ? log2_size - 2 : (log2_size + 1) >> 2;
    uint32_t suffixes = 0, count = 0;
#pragma GCC unroll 2
    for (int axis = 0; axis < 2; ++axis) {
      const int position = axis == (scan == kVertical) ? x : y;
      const int suffix_bits = log2_of(position | 2) - 1;
      const int prefix = 2 * suffix_bits + (position >> suffix_bits);
      for (int i = 0; i <= std::min(prefix, 2 * log2_size - 2); ++i)
        cabac.decision(last_prefix_[axis][offset + (i >> shift)], i < prefix);
      suffixes = suffixes << suffix_bits | (position & ((1 << suffix_bits) - 1));
      count += suffix_bits;
    }
    cabac.bypass(suffixes, count);
  }

  // Returns whether any level was flagged as greater than 1.
  FILMSTRIP_INLINE bool write_levels(CabacWriter& cabac, const SubBlockSyntax& syntax,
                                     uint32_t positions, int set) {
    const int count = __builtin_popcount(positions);
    const uint32_t greater = syntax.greater[lane_];
    for (int k = 0, context = 1; k < std::min(count, 8); ++k) {
      const uint32_t flag = greater >> k & 1;
      cabac.decision(greater1_[4 * set + context], flag);
      context = 0x3320 >> 4 * context & 3 & (flag - 1);
    }
    if (greater) cabac.decision(greater2_[set], greater >> SubBlockSyntax::kGreater2Bit);
    const bool hidden = positions >> __builtin_ctz(positions) > 15;
    cabac.bypass(syntax.signs[lane_] >> hidden, count - hidden);
    for (uint32_t escapes = syntax.escapes[lane_]; escapes != 0; escapes &= escapes - 1) {
      const uint32_t code = kRemainderCodes.at[syntax.remainders[__builtin_ctz(escapes)][lane_]];
      cabac.bypass(code >> RemainderCodes::kCountBits, code % (1 << RemainderCodes::kCountBits));
    }
    return greater != 0;
  }

  const TreeSyntax* tree_;
  int lane_;
  std::unique_ptr<uint32_t[]> words_;
  CabacWriter cabac_;
  uint8_t left_sizes_[kBlock / 8], above_sizes_[kMaxTileSide / 8];  // the log2 of units' sides
  Context split_cu_[3], part_mode_[1], prev_intra_luma_pred_[1], intra_chroma_pred_mode_[1];
  Context cbf_luma_[2], cbf_chroma_[1], last_prefix_[2][18], coded_sub_block_[4], sig_coeff_[42];
  Context greater1_[24], greater2_[6];
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
