#include "pipeline/tile_source.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"

namespace filmstrip {
namespace {

constexpr int kMaxImageSide = 1 << 20;
constexpr uint32_t kMaxTileBytes = 1 << 28;

int round_up(int value, int step) { return (value + step - 1) / step * step; }

}  // namespace

// An image's tiles, seen upright.
struct TileSource::Grid {
  int tile_width, tile_height, columns, rows;
  bool transposed;
};

TileSource::TileSource(std::shared_ptr<const ByteSource> file, uint32_t number,
                       std::shared_ptr<const hevc::TileFormat> format, Index index)
    : file_(std::move(file)), number_(number), format_(std::move(format)), index_(index) {
  if (index.sizes.size() != 2 * images() || index.transposed.size() != images() ||
      index.bounds.size() != images() + 1 || index.crcs.size() != index.lengths.size() ||
      index.lengths.size() > UINT32_MAX) {
    throw FormatError("the columns of its tile index differ in length");
  }
  format_->require_tile_size();
}

void TileSource::check(size_t row) const {
  const auto is_side = [](int32_t side) { return side > 0 && side <= kMaxImageSide; };
  if (!is_side(index_.sizes[2 * row]) || !is_side(index_.sizes[2 * row + 1])) {
    throw FormatError("an image has an impossible size");
  }
  const Grid cells = grid(row);
  const size_t first = index_.bounds[row], last = index_.bounds[row + 1];
  if (first + static_cast<size_t>(cells.columns) * cells.rows != last ||
      last > index_.lengths.size()) {
    throw FormatError("its images' sizes do not match their tiles");
  }
  const auto is_length = [](uint32_t length) { return length > 0 && length <= kMaxTileBytes; };
  if (!std::all_of(index_.lengths.begin() + first, index_.lengths.begin() + last, is_length)) {
    throw FormatError("a tile has an impossible size");
  }
}

std::pair<uint64_t, uint64_t> TileSource::extent(size_t row) const {
  const uint32_t* const lengths = index_.lengths.data();
  return {index_.offsets[row], std::accumulate(lengths + index_.bounds[row],
                                               lengths + index_.bounds[row + 1], uint64_t{0})};
}

TileSource::Grid TileSource::grid(size_t row) const {
  const bool transposed = index_.transposed[row];
  const int width = transposed ? format_->height() : format_->width();
  const int height = transposed ? format_->width() : format_->height();
  return {width, height, (index_.sizes[2 * row] + width - 1) / width,
          (index_.sizes[2 * row + 1] + height - 1) / height, transposed};
}

Picture TileSource::picture(size_t row) const {
  const int width = index_.sizes[2 * row], height = index_.sizes[2 * row + 1];
  const Box<int> all{0, 0, round_up(width, kPictureAlignment), round_up(height, kPictureAlignment)};
  return {nullptr, all, width, height};
}

Picture TileSource::picture(size_t row, Box<int> needed) const {
  const Grid cells = grid(row);
  Picture part = picture(row);
  // A tile's last blocks can be left out, which spares the CPU their decoding.
  part.region = {needed.x0 / cells.tile_width * cells.tile_width,
                 needed.y0 / cells.tile_height * cells.tile_height,
                 std::min(round_up(needed.x1, hevc::kBlock), part.region.x1),
                 std::min(round_up(needed.y1, hevc::kBlock), part.region.y1)};
  return part;
}

void TileSource::list_tiles(size_t row, const Piece* fetched, const Picture& picture,
                            uint32_t sample, std::vector<Tile>& tiles) const {
  const Grid cells = grid(row);
  const Box<int>& region = picture.region;
  const int lines = cells.transposed ? cells.columns : cells.rows;
  const int per_line = cells.transposed ? cells.rows : cells.columns;
  const ByteSource* const source = fetched ? fetched : file_.get();
  uint64_t offset = fetched ? 0 : index_.offsets[row];
  size_t number = index_.bounds[row];
  for (int line = 0; line < lines; ++line) {
    for (int place = 0; place < per_line; ++place, offset += index_.lengths[number++]) {
      const int x = (cells.transposed ? line : place) * cells.tile_width;
      const int y = (cells.transposed ? place : line) * cells.tile_height;
      if (x < region.x0 || x >= region.x1 || y < region.y0 || y >= region.y1) continue;
      const Box<int> box{x, y, std::min(x + cells.tile_width, region.x1),
                         std::min(y + cells.tile_height, region.y1)};
      const Placement placement{picture, box, cells.transposed};
      tiles.push_back({format_.get(),
                       source,
                       offset,
                       index_.lengths[number],
                       index_.crcs[number],
                       sample,
                       placement,
                       {}});
    }
  }
}

void TileSource::prefetch(size_t row) const {
  __builtin_prefetch(&index_.offsets[row]);
  __builtin_prefetch(&index_.transposed[row]);
  const size_t first = std::min<size_t>(index_.bounds[row], index_.lengths.size());
  __builtin_prefetch(index_.lengths.data() + first);
  __builtin_prefetch(index_.crcs.data() + first);
}

}  // namespace filmstrip
