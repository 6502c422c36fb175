// Takes tiles through the search and the writer, one coding tree block at a time. See
// Note [A tile in each lane].
#pragma once

#include "hevc/encode/colour.h"
#include "hevc/encode/writer.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::hevc::FILMSTRIP_TARGET {

class alignas(64) LaneCoder final : public TileCoder {
 public:
  static std::unique_ptr<TileCoder> make(int width, int height, const Effort& effort) {
    return std::unique_ptr<TileCoder>(new LaneCoder(width, height, effort));
  }

  void code(TileTask* tasks, int count, int qp) override {
    note_run(Kernel::kEncode, kInstructionSet);
    tree_.reconstructs = tasks[0].reconstruction != nullptr;
    search_.set_up(tree_, qp);
    for (int lane = 0; lane < count; ++lane) {
      writers_[lane].start(syntax_, lane, qp, width_ * height_ / (kBlock * kBlock));
      tasks[lane].most_block_bits = 0;
    }
    for (int y = 0; y < height_; y += kBlock) {
      for (int x = 0; x < width_; x += kBlock) {
        for (int plane = 0; plane < 3; ++plane) load_source(tasks, count, plane, x, y);
        Costs satds[kModes] = {};
        search_.search({x, y, 0}, satds);
        syntax_.find(tree_.choices);
        const bool last = x + kBlock == width_ && y + kBlock == height_;
        for (int lane = 0; lane < count; ++lane) {
          TileTask& task = tasks[lane];
          task.most_block_bits =
              std::max(task.most_block_bits, writers_[lane].write_tree(x, y, last));
          if (tree_.reconstructs) store_reconstruction(task, lane, x, y);
        }
      }
    }
    for (int lane = 0; lane < count; ++lane) writers_[lane].append_to(tasks[lane].nal_unit);
  }

 private:
  LaneCoder(int width, int height, const Effort& effort)
      : tree_(), search_(), width_(width), height_(height) {
    tree_.tile_width = width, tree_.effort = &effort;
  }

  // Where a row of the coding tree block at (x, y) starts, among a tile's pixels.
  int offset(int plane, int x, int y, int row) const {
    if (plane == 0) return (y + row) * width_ + x;
    return width_ * height_ / 4 * (3 + plane) + (y / 2 + row) * (width_ / 2) + x / 2;
  }

  // Lanes without a tile repeat the last one.
  void load_source(const TileTask* tasks, int count, int plane, int x, int y) {
    const int side = plane == 0 ? kBlock : kBlock / 2;
    for (int row = 0; row < side; ++row) {
      for (int column = 0; column < side; column += 16) {
        const uint8_t* from[kWords];
        for (int lane = 0; lane < kWords; ++lane)
          from[lane] = tasks[std::min(lane, count - 1)].pixels + offset(plane, x, y, row) + column;
        spread(from, &tree_.source[plane][row][column]);
      }
    }
  }

  // Turns 16 bytes for each lane into 16 vectors.
  FILMSTRIP_INLINE static void spread(const uint8_t* const* from, Words* to) {
    Words rows[8];
    for (int i = 0; i < 8; ++i) rows[i] = load_rows(from + i, 8);
    for (int round = 0; round < 3; ++round) riffle_bytes(rows);
    for (int i = 0; i < 8; ++i) {
      to[2 * i] = interleave_bytes<false>(rows[i], Words{});
      to[2 * i + 1] = interleave_bytes<true>(rows[i], Words{});
    }
  }

  void store_reconstruction(const TileTask& task, int lane, int x, int y) const {
    for (int plane = 0; plane < 3; ++plane) {
      const int side = plane == 0 ? kBlock : kBlock / 2;
      for (int row = 0; row < side; ++row) {
        uint8_t* const to = task.reconstruction + offset(plane, x, y, row);
        for (int i = 0; i < side; ++i)
          to[i] = static_cast<uint8_t>(tree_.reconstruction[plane][row][i][lane]);
      }
    }
  }

  Tree tree_;
  UnitSearch<kBlock> search_;
  TreeSyntax syntax_;
  SliceWriter writers_[kWords];
  const int width_, height_;
};

}  // namespace filmstrip::hevc::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
