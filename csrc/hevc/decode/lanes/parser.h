// Parses a tile in each lane of a vector.
//
// One tile's bins form a chain, in which each waits for the one before, but tiles are independent.
// They advance in rounds. First scalar code reads the next headers of each lane whose run is over.
// Then vector code finds and decodes one sub-block in every lane.
#pragma once

#include "hevc/decode/lanes/levels.h"
#include "hevc/decode/scalar/residual.h"
#include "hevc/decode/stages.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

class LaneParser final : public Parser {
 public:
  LaneParser() {
    for (int lane = 0; lane < kTiles; ++lane) clear(lane);
  }

  size_t capacity() const override { return kTiles; }

  void add(Slice slice) override {
    const int lane = __builtin_ctz(~busy_);
    ParsedTile& tile = tiles_[lane];
    tile.begin(std::move(slice));
    headers_[lane].begin(tile);
    Contexts(contexts_, lane).reset(tile.slice.qp);
    streams_.open(lane, tile.slice);
    outputs_[lane] = {tile.sub_blocks.get(), tile.levels.get()};
    hides_signs_[lane] = tile.slice.format->coding().hides_signs;
    busy_ |= 1u << lane, between_runs_ |= 1u << lane;
  }

  ParsedTile& next() override {
    note_run(Kernel::kParse, kInstructionSet);
    const NearestRounding rounding;
    const bool few = __builtin_popcount(busy_) < kFewestWorthARound;
    for (;; between_runs_ = busy_ & round()) {
      while (between_runs_ != 0) {
        const int lane = __builtin_ctz(between_runs_);
        between_runs_ &= between_runs_ - 1;
        if (!few && start_run(lane)) continue;
        tiles_[lane].sub_block_count = counts_[lane];
        if (few) parse_rest(tiles_[lane], headers_[lane], {contexts_, lane}, streams_.state(lane));
        busy_ &= ~(1u << lane);
        clear(lane);
        return tiles_[lane];
      }
    }
  }

 private:
  // A round costs about what scalar code takes for this many sub-blocks.
  static constexpr int kFewestWorthARound = 4;

  FILMSTRIP_INLINE bool start_run(int lane) {
    Cabac cabac(tiles_[lane].slice, streams_.state(lane));
    Run run{};
    if (!headers_[lane].next_run(cabac, {contexts_, lane}, true, run)) return false;
    streams_.set_state(lane, cabac.state());
    cursors_.start(lane, run, tiles_[lane]);
    return true;
  }

  // Gives a bit for each lane whose run is over.
  [[gnu::noinline]] uint32_t round() {
    LaneCabac cabac(streams_);
    Cursors& at = cursors_;
    const WideMask active = at.seek(cabac, contexts_);
    read_last_positions(cabac, contexts_, at, active & equal(at.last, Cursors::kUnread));
    const Wide positions = significant_positions(cabac, contexts_, at, active);

    // 9.3.4.2.6. Only a block's later sub-blocks look at the one before.
    const Wide set = select(at.chroma(), wide(4), where(nonzero(at.x | at.y), 2)) +
                     where(equal(at.last, Cursors::kNotLast), had_greater1_);
    LevelParser levels(cabac, contexts_, positions, set);
    had_greater1_ = select(active, where(levels.any_greater1(), 1), had_greater1_);
    Wide pairs[8];
    levels.finish(streams_, nonzero(hides_signs_), pairs);
    cabac.suspend();

    append_sub_blocks(active, at.sub_block(), pairs);
    return at.leave(active);
  }

  // Every lane is written, since a loop over some would end in a mispredicted branch.
  FILMSTRIP_INLINE void append_sub_blocks(WideMask active, Wide places, Wide (&pairs)[8]) {
    uint32_t counts[kTiles], sub_blocks[kTiles], words[8][kTiles];
    store(counts, counts_), store(sub_blocks, places);
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) store(words[i], pairs[i]);
#pragma GCC unroll 1
    for (int first = 0; first < kTiles; first += kLanes) {
      Lanes rows[8];
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) rows[i] = load<Lanes>(&words[i][first]);
      transpose_rows(rows), transpose_rows(rows + 4);
      const auto& halves = reinterpret_cast<const char (&)[2][4][kRows][16]>(rows);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        const auto [to_sub_blocks, to_levels] = outputs_[first + i];
        const uint32_t count = counts[first + i];
        std::memcpy(to_sub_blocks + count, sub_blocks + first + i, sizeof(SubBlock));
        for (int half = 0; half < 2; ++half)
          std::memcpy(to_levels[count].at + 8 * half, halves[half][i % 4][i / 4], 16);
      }
    }
    counts_ = add_where(active, counts_, 1);
  }

  void clear(int lane) {
    streams_.clear(lane);
    outputs_[lane] = {&unused_sub_block_, &unused_levels_};
    counts_[lane] = 0;
  }

  struct Output {
    SubBlock* sub_blocks;
    Levels* levels;
  };

  ContextMemory contexts_;
  Streams streams_;
  Cursors cursors_;
  Wide hides_signs_{}, had_greater1_{};
  Wide counts_;  // of the sub-blocks in each output
  Output outputs_[kTiles];
  SubBlock unused_sub_block_;
  Levels unused_levels_;
  uint32_t busy_ = 0, between_runs_ = 0;  // a bit for each lane
  HeaderParser headers_[kTiles];
  ParsedTile tiles_[kTiles];
};

inline std::unique_ptr<Parser> make_lane_parser() {
  return std::unique_ptr<Parser>(new LaneParser);
}

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
