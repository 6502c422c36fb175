#include "pipeline/tile_source.h"

#include <algorithm>
#include <numeric>

#include "base/errors.h"
#include "image/image.h"

namespace filmstrip {
namespace {

constexpr int kMaxLevels = 21, kMaxImageSide = 1 << (kMaxLevels - 1);
constexpr uint32_t kMaxTileBytes = 1 << 28;

int round_up(int value, int step) { return (value + step - 1) / step * step; }

}  // namespace

// A level's tiles, seen upright.
struct TileSource::Grid {
  int tile_width, tile_height, columns, rows;
  bool transposed;
};

TileSource::TileSource(std::shared_ptr<const ByteSource> file, uint32_t number,
                       std::shared_ptr<const hevc::TileFormat> format, Index index)
    : file_(std::move(file)), number_(number), format_(std::move(format)), index_(index) {
  if (index.sizes.size() != 2 * images() || index.transposed.size() != images() ||
      index.codecs.size() != images() || index.levels.size() != images() ||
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
  if (codec(row) >= kCodecs || (index_.transposed[row] && !kCodecTraits[codec(row)].transposes)) {
    throw FormatError("an image has an unknown codec");
  }
  const int levels = index_.levels[row];
  if (levels < 1 || levels > kMaxLevels) {
    throw FormatError("an image has an impossible number of levels");
  }
  const size_t first = index_.bounds[row], last = index_.bounds[row + 1];
  if (first + count_tiles(row, levels) != last || last > index_.lengths.size()) {
    throw FormatError("its images' sizes do not match their tiles");
  }
  uint32_t longest = 0;  // less one, so that an empty tile counts as too long
  for (size_t i = first; i < last; ++i) longest = std::max(longest, index_.lengths[i] - 1);
  if (longest >= kMaxTileBytes) {
    throw FormatError("a tile has an impossible size");
  }
}

std::pair<uint64_t, uint64_t> TileSource::extent(size_t row) const {
  const uint32_t* const lengths = index_.lengths.data();
  return {index_.offsets[row], std::accumulate(lengths + index_.bounds[row],
                                               lengths + index_.bounds[row + 1], uint64_t{0})};
}

TileSource::Grid TileSource::grid(size_t row, int level) const {
  const bool transposed = index_.transposed[row];
  const int width = transposed ? format_->height() : format_->width();
  const int height = transposed ? format_->width() : format_->height();
  return {width, height, (halved(index_.sizes[2 * row], level) + width - 1) / width,
          (halved(index_.sizes[2 * row + 1], level) + height - 1) / height, transposed};
}

// Of the first `levels` levels.
size_t TileSource::count_tiles(size_t row, int levels) const {
  size_t count = 0;
  for (int level = 0; level < levels; ++level) {
    const Grid cells = grid(row, level);
    count += static_cast<size_t>(cells.columns) * cells.rows;
  }
  return count;
}

StoredImage TileSource::image(size_t row) const {
  const CodecTraits& traits = kCodecTraits[codec(row)];
  return {index_.sizes[2 * row], index_.sizes[2 * row + 1], index_.levels[row], traits.rgb,
          traits.least_shrink};
}

Picture TileSource::picture(size_t row, int level) const {
  const StoredImage full = image(row);
  const int width = halved(full.width, level), height = halved(full.height, level);
  const Box<int> all{0, 0, round_up(width, kPictureAlignment), round_up(height, kPictureAlignment)};
  return {nullptr, all, width, height, full.rgb, static_cast<uint8_t>(level)};
}

Picture TileSource::picture(size_t row, int level, Box<int> needed) const {
  const Grid cells = grid(row, level);
  Picture part = picture(row, level);
  // A tile's last blocks can be left out, which spares the CPU their decoding.
  part.region = {needed.x0 / cells.tile_width * cells.tile_width,
                 needed.y0 / cells.tile_height * cells.tile_height,
                 std::min(round_up(needed.x1, hevc::kBlock), part.region.x1),
                 std::min(round_up(needed.y1, hevc::kBlock), part.region.y1)};
  return part;
}

void TileSource::list_tiles(size_t row, const ByteSource* fetched, const Picture& picture,
                            uint32_t part, std::vector<Tile>& tiles) const {
  const Box<int>& region = picture.region;
  const Grid cells = grid(row, picture.level);
  Box<int> wanted{region.x0 / cells.tile_width, region.y0 / cells.tile_height,
                  round_up(region.x1, cells.tile_width) / cells.tile_width,
                  round_up(region.y1, cells.tile_height) / cells.tile_height};
  if (cells.transposed) wanted = {wanted.y0, wanted.x0, wanted.y1, wanted.x1};
  const size_t per_line = cells.transposed ? cells.rows : cells.columns;
  const size_t first = index_.bounds[row] + count_tiles(row, picture.level);

  const ByteSource* const source = fetched ? fetched : file_.get();
  uint64_t offset = fetched ? 0 : index_.offsets[row];
  size_t passed = index_.bounds[row];  // the tile that `offset` is of
  for (int line = wanted.y0; line < wanted.y1; ++line) {
    for (int place = wanted.x0; place < wanted.x1; ++place) {
      const size_t number = first + line * per_line + place;
      for (; passed < number; ++passed) offset += index_.lengths[passed];
      const int x = (cells.transposed ? line : place) * cells.tile_width;
      const int y = (cells.transposed ? place : line) * cells.tile_height;
      const Box<int> box{x, y, std::min(x + cells.tile_width, region.x1),
                         std::min(y + cells.tile_height, region.y1)};
      tiles.push_back({format_.get(),
                       source,
                       offset,
                       index_.lengths[number],
                       index_.crcs[number],
                       part,
                       {picture, box, cells.transposed},
                       {}});
    }
  }
}

void TileSource::prefetch(size_t row) const {
  __builtin_prefetch(&index_.offsets[row]);
  __builtin_prefetch(&index_.transposed[row]);
  __builtin_prefetch(&index_.codecs[row]);
  __builtin_prefetch(&index_.levels[row]);
  const size_t first = std::min<size_t>(index_.bounds[row], index_.lengths.size());
  __builtin_prefetch(index_.lengths.data() + first);
  __builtin_prefetch(index_.crcs.data() + first);
}

}  // namespace filmstrip
