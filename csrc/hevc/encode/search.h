// Chooses the blocks, modes and levels of a coding tree block, in every lane.
//
// Every size of block is tried, from the bottom up and on truly reconstructed neighbours, and each
// lane keeps the cheaper of a block and its quarters. Modes are ranked by their SATD, which is
// measured on 4x4 blocks and summed for larger ones. The best few are transformed, quantised and
// priced. Distortion is measured on coefficients, so only the winner is transformed back.
#pragma once

#include "hevc/encode/prediction.h"
#include "hevc/encode/quantiser.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

// What was chosen for a coding tree block. A cell is 4x4 samples, and cells are numbered in the
// order of coding: luma's, then Cb's and then Cr's. A block's choices lie at its first cell, and
// its sub-blocks take up all of its cells.
struct Choices {
  static constexpr int kFirstCells[3] = {0, 64, 80}, kCells = 96;
  // A luma mode's code is its index among the three candidates, or 3 more than that among the rest.
  // Chroma's is intra_chroma_pred_mode.
  static constexpr int kCandidates = 3, kSameAsLuma = 4;

  Words log2_sizes[16];  // of the luma blocks, for each four cells
  Words mode_codes[kCells], scans[kCells];
  SubBlockLevels levels[kCells];
};

// What the blocks of all sizes share.
struct Tree {
  TreePlane source[3];
  Choices choices;
  // For each plane and each diagonal x - y of the tile, the latest pixel on it. A block's
  // references lie side by side in this, and its last row and column replace them. Nothing else of
  // the reconstruction is needed.
  Words front[3][2 * kMaxTileSide + 4 * kBlock];
  TreePlane reconstruction[3];  // only if `reconstructs`
  Words left_modes[kBlock / 4], above_modes[kBlock / 4];
  bool reconstructs;
  int tile_width;
  const Effort* effort;
};

// A block's corner in its plane of the tile, and its first cell there.
struct Place {
  int x, y, cell;
};

// Codes one block of one plane: `start`, `transform` for each mode, `finish`, and `commit`.
template <int kSize>
class BlockCoder {
 public:
  void set_up(Tree& tree, int plane, int qp) {
    tree_ = &tree, plane_ = plane;
    qp = plane == 0 ? qp : chroma_qp(qp);
    transform_.set_qp(qp);
    quantiser_.set_up(qp, plane == 0);
  }

  // It must be called before the block's quarters are coded, which overwrite its references.
  FILMSTRIP_INLINE void start(Place place) {
    const int shift = plane_ > 0;
    x_ = place.x % (kBlock >> shift), y_ = place.y % (kBlock >> shift);
    cell_ = Choices::kFirstCells[plane_] + place.cell;
    corner_ = &tree_->front[plane_][kMaxTileSide + 2 * kBlock + place.x - place.y];
    source_ = &tree_->source[plane_][y_][x_];
    const Neighbours has(place.x << shift, place.y << shift, kSize << shift, tree_->tile_width);
    predictor_.start(corner_, has, plane_ == 0);
  }

  FILMSTRIP_INLINE Costs satd(int mode) const { return predictor_.satd(mode, source_); }

  // The first trial is the best so far. A later one is forgotten, unless it is kept.
  FILMSTRIP_INLINE void transform(Words modes, bool first) {
    Trial& trial = first ? best_ : latest_;
    predictor_.predict(modes, trial.prediction);
    trial.too_large = transform_.apply(source_, trial.prediction, is_sine(), trial.coefficients);
    trial.scans = quantiser_.scans(modes);
  }

  FILMSTRIP_INLINE Costs estimate(bool first) const {
    const Trial& trial = first ? best_ : latest_;
    return quantiser_.template quantise<false>(trial.coefficients, trial.scans, nullptr) |
           Costs(trial.too_large);
  }

  FILMSTRIP_INLINE void keep(Words lanes) {
    constexpr int kSamples = kSize * Square<kSize>::kPitch;
    copy_where(lanes, latest_.prediction.samples, kSamples, best_.prediction.samples);
    copy_where(lanes, latest_.coefficients.samples, kSamples, best_.coefficients.samples);
    copy_where(lanes, &latest_.too_large, 1, &best_.too_large);
    copy_where(lanes, &latest_.scans, 1, &best_.scans);
  }

  FILMSTRIP_INLINE Costs finish() {
    return quantiser_.template quantise<true>(best_.coefficients, best_.scans, levels_) |
           Costs(best_.too_large);
  }

  // Makes it the choice of some lanes.
  void commit(Words lanes, Words mode_codes) {
    Choices& choices = tree_->choices;
    copy_where(lanes, &mode_codes, 1, &choices.mode_codes[cell_]);
    copy_where(lanes, &best_.scans, 1, &choices.scans[cell_]);
    for (int i = 0; i < kSubBlocks; ++i)
      copy_where(lanes, levels_[i], 16, choices.levels[cell_ + i]);

    quantiser_.scale(levels_, best_.scans, best_.coefficients);
    inverse_columns(best_.coefficients, is_sine());
    for (int y = 0; y < kSize; ++y) {
      for (int x = y == kSize - 1 || tree_->reconstructs ? 0 : kSize - 1; x < kSize; ++x) {
        const Words residual = inverse_pixel<kSize>(best_.coefficients[y], x, is_sine());
        const Words pixels = clip_to_byte(best_.prediction[y][x] + residual);
        copy_where(lanes, &pixels, 1, &corner_[x - y]);
        if (tree_->reconstructs)
          copy_where(lanes, &pixels, 1, &tree_->reconstruction[plane_][y_ + y][x_ + x]);
      }
    }
  }

 private:
  static constexpr int kSubBlocks = Quantiser<kSize>::kSubBlocks;

  struct Trial {
    Square<kSize> prediction, coefficients;
    Words too_large, scans;
  };

  bool is_sine() const { return kSize == 4 && plane_ == 0; }

  Predictor<kSize> predictor_;
  ForwardTransform<kSize> transform_;
  Quantiser<kSize> quantiser_;
  Trial best_, latest_;
  SubBlockLevels levels_[kSubBlocks];
  Tree* tree_;
  Words* corner_;
  const Words* source_;
  int plane_, x_, y_, cell_;
};

// The modes that have the lowest scores, in order.
class Shortlist {
 public:
  FILMSTRIP_INLINE explicit Shortlist(int length) : length_(length) {
    for (Costs& entry : entries_) entry = ~Costs{};
  }

  // Scores differ from one another only up to 1023.
  FILMSTRIP_INLINE void offer(Words modes, Costs scores) {
    Costs entry = min(scores, unsigned_words(1023)) << 6 | Costs(modes);
    for (int i = 0; i < length_; ++i) {
      const Costs worse = max(entries_[i], entry);
      entries_[i] = min(entries_[i], entry), entry = worse;
    }
  }

  int length() const { return length_; }
  FILMSTRIP_INLINE Words operator[](int index) const { return Words(entries_[index] & 63); }

 private:
  Costs entries_[Effort::kMostModes];  // a score, and below it a mode
  int length_;
};

// 8.4.2: the three modes that are cheapest to code for a luma block.
class LumaCandidates {
 public:
  FILMSTRIP_INLINE LumaCandidates(Words left, Words above) {
    const Words planar = words(kPlanar), dc = words(kDc), vertical = words(kFromAbove);
    const Words same = left == above, flat = same & (left <= dc);
    const Words unused = min(left, above) > planar ? planar : left + above > dc ? dc : vertical;
    modes_[0] = flat ? planar : left;
    modes_[1] = flat ? dc : same ? 2 + ((left + 29) & 31) : above;
    modes_[2] = flat ? vertical : same ? 2 + ((left - 1) & 31) : unused;
  }

  // `prices` is for the first candidate, another one, and any other mode.
  FILMSTRIP_INLINE Costs price(Words modes, const Costs (&prices)[3]) const {
    const Costs unless_first = modes == modes_[1]   ? prices[1]
                               : modes == modes_[2] ? prices[1]
                                                    : prices[2];
    return modes == modes_[0] ? prices[0] : unless_first;
  }

  FILMSTRIP_INLINE Words code(Words modes) const {
    Words code = modes + words(Choices::kCandidates);
    for (const Words& candidate : modes_) code += modes > candidate;
    for (int i = 0; i < Choices::kCandidates; ++i) code = modes == modes_[i] ? words(i) : code;
    return code;
  }

 private:
  Words modes_[Choices::kCandidates];
};

// The best of a shortlist, for blocks that share a mode.
struct Decision {
  Words modes;
  Costs cost;
};

template <int kSize, int kPlanes>
FILMSTRIP_INLINE Decision decide(BlockCoder<kSize> (&blocks)[kPlanes], const Shortlist& shortlist,
                                 const Costs* prices) {
  Decision best{shortlist[0], prices[0]};
  Costs least = ~Costs{};
  for (int i = 0; i < shortlist.length(); ++i) {
    for (BlockCoder<kSize>& block : blocks) block.transform(shortlist[i], i == 0);
    if (shortlist.length() == 1) break;
    Costs cost = prices[i];
    for (BlockCoder<kSize>& block : blocks) cost = add_clipped(cost, block.estimate(i == 0));
    const Words better = cost < least;
    least = min(least, cost);
    if (i == 0) continue;
    best = {better ? shortlist[i] : best.modes, better ? prices[i] : best.cost};
    for (BlockCoder<kSize>& block : blocks) block.keep(better);
  }
  for (BlockCoder<kSize>& block : blocks) best.cost = add_clipped(best.cost, block.finish());
  return best;
}

template <int kSize>
class LumaSearch {
 public:
  void set_up(Tree& tree, int qp) {
    tree_ = &tree;
    block_[0].set_up(tree, 0, qp);
    for (int i = 0; i < 3; ++i) {
      mode_prices_[i] = unsigned_words(price::kLumaModes[i]);
      mode_satds_[i] =
          unsigned_words(price::kLumaModes[i] * level_scale(qp) / (64 * price::kSatdStep));
    }
  }

  FILMSTRIP_INLINE void start(Place place) {
    block_[0].start(place);
    left_ = &tree_->left_modes[place.y % kBlock / 4];
    above_ = &tree_->above_modes[place.x % kBlock / 4];
    left_modes_ = place.x > 0 ? *left_ : words(kDc);
    above_modes_ = place.y % kBlock > 0 ? *above_ : words(kDc);
  }

  // Every other direction is measured, and the rest are taken to lie between their neighbours.
  FILMSTRIP_INLINE void measure(Costs (&satds)[kModes]) const {
    for (int mode = 0; mode < kModes; mode += mode <= kDc ? 1 : 2)
      satds[mode] = block_[0].satd(mode);
    for (int mode = 3; mode < kModes; mode += 2)
      satds[mode] = (satds[mode - 1] + satds[mode + 1]) >> 1;
  }

  Decision search(const Costs (&satds)[kModes]) {
    Costs least = satds[0];
    for (const Costs& satd : satds) least = min(least, satd);

    const LumaCandidates candidates(left_modes_, above_modes_);
    Shortlist shortlist(tree_->effort->luma_modes[log2_of(kSize) - 2]);
    Words modes{};
    for (int mode = 0; mode < kModes; ++mode, modes += 1)
      shortlist.offer(modes,
                      add_clipped(satds[mode] - least, candidates.price(modes, mode_satds_)));
    Costs prices[Effort::kMostModes] = {};
    for (int i = 0; i < shortlist.length(); ++i)
      prices[i] = candidates.price(shortlist[i], mode_prices_);
    const Decision decision = decide(block_, shortlist, prices);
    modes_ = decision.modes, codes_ = candidates.code(modes_);
    return decision;
  }

  FILMSTRIP_INLINE void commit(Words lanes) {
    block_[0].commit(lanes, codes_);
    fill_where(lanes, modes_, kSize / 4, left_);
    fill_where(lanes, modes_, kSize / 4, above_);
  }

 private:
  BlockCoder<kSize> block_[1];
  Costs mode_prices_[3], mode_satds_[3];
  Words left_modes_, above_modes_, modes_, codes_;
  Words *left_, *above_;
  Tree* tree_;
};

template <int kSize>
class ChromaSearch {
 public:
  void set_up(Tree& tree, int qp) {
    for (int i = 0; i < 2; ++i) blocks_[i].set_up(tree, 1 + i, qp);
    trials_ = tree.effort->chroma_modes[log2_of(kSize) - 1];
  }

  // `place` is luma's.
  FILMSTRIP_INLINE void start(Place place) {
    for (BlockCoder<kSize>& block : blocks_)
      block.start({place.x / 2, place.y / 2, place.cell / 4});
  }

  // Luma's mode is always tried, and the four others are ranked.
  Costs search(Words luma_modes) {
    Shortlist shortlist(trials_);
    shortlist.offer(luma_modes, Costs{});
    if (trials_ > 1) {
      Costs satds[4], least = ~Costs{};
      for (int i = 0; i < 4; ++i) {
        const int mode = kChromaModes[i];
        satds[i] = add_clipped(blocks_[0].satd(mode), blocks_[1].satd(mode));
        satds[i] |= Costs(luma_modes == words(mode));
        least = min(least, satds[i]);
      }
      for (int i = 0; i < 4; ++i)
        shortlist.offer(words(kChromaModes[i]), add_clipped(satds[i] - least, unsigned_words(1)));
    }
    Costs prices[Effort::kMostModes] = {};
    for (int i = 0; i < trials_; ++i)
      prices[i] = shortlist[i] == luma_modes ? Costs{} : unsigned_words(price::kOwnChromaMode);
    const Decision decision = decide(blocks_, shortlist, prices);
    for (int i = 0; i < 4; ++i)
      codes_ = decision.modes == words(kChromaModes[i]) ? words(i) : codes_;
    codes_ = decision.modes == luma_modes ? words(Choices::kSameAsLuma) : codes_;
    return decision.cost;
  }

  FILMSTRIP_INLINE void commit(Words lanes) {
    for (BlockCoder<kSize>& block : blocks_) block.commit(lanes, codes_);
  }

 private:
  BlockCoder<kSize> blocks_[2];
  Words codes_;
  int trials_;
};

// Searches a square of the tile, and commits what is best. It gives the cost and the first luma
// block's modes, and adds each mode's SATD to `totals`.
template <int kSize>
class UnitSearch {
 public:
  void set_up(Tree& tree, int qp) {
    tree_ = &tree;
    quarter_.set_up(tree, qp), luma_.set_up(tree, qp), chroma_.set_up(tree, qp);
  }

  Decision search(Place place, Costs (&totals)[kModes]) {
    constexpr int kHalf = kSize / 2, kLog2Size = log2_of(kSize), kCells = kSize * kSize / 16;
    const bool tries_whole = tree_->effort->luma_modes[kLog2Size - 2] > 0;
    if (tries_whole) luma_.start(place), chroma_.start(place);
    Costs satds[kModes] = {};
    Decision split = quarter_.search(place, satds);
    for (int i = 1; i < 4; ++i) {
      const Place next{place.x + i % 2 * kHalf, place.y + i / 2 * kHalf,
                       place.cell + i * kCells / 4};
      split.cost = add_clipped(split.cost, quarter_.search(next, satds).cost);
    }
    if (!tries_whole) return split;

    Decision whole = luma_.search(satds);
    for (int mode = 0; mode < kModes; ++mode) totals[mode] = add_clipped(totals[mode], satds[mode]);
    // An 8x8 unit has one block of each chroma, whether its luma is split or not.
    if (kSize > 8) whole.cost = add_clipped(whole.cost, chroma_cost(whole.modes));
    const Words joined = whole.cost < split.cost;
    Decision best{joined ? whole.modes : split.modes, min(whole.cost, split.cost)};
    if (kSize == 8) best.cost = add_clipped(best.cost, chroma_cost(best.modes));
    luma_.commit(joined);
    chroma_.commit(kSize == 8 ? words(-1) : joined);
    Words* const log2_sizes = &tree_->choices.log2_sizes[place.cell / 4];
    if (kSize == 8) *log2_sizes = words(2);
    fill_where(joined, words(kLog2Size), kCells / 4, log2_sizes);
    return best;
  }

 private:
  FILMSTRIP_INLINE Costs chroma_cost(Words luma_modes) {
    return add_clipped(chroma_.search(luma_modes), unsigned_words(price::kUnit));
  }

  UnitSearch<kSize / 2> quarter_;
  LumaSearch<kSize> luma_;
  ChromaSearch<kSize / 2> chroma_;
  Tree* tree_;
};

template <>
class UnitSearch<4> {
 public:
  void set_up(Tree& tree, int qp) { luma_.set_up(tree, qp); }

  Decision search(Place place, Costs (&totals)[kModes]) {
    luma_.start(place);
    Costs satds[kModes];
    luma_.measure(satds);
    const Decision decision = luma_.search(satds);
    luma_.commit(words(-1));
    for (int mode = 0; mode < kModes; ++mode) totals[mode] = add_clipped(totals[mode], satds[mode]);
    return decision;
  }

 private:
  LumaSearch<4> luma_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
