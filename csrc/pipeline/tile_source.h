// A column of images as the core sees it: an index of its tiles, and the file that they lie in.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "hevc/tile_format.h"
#include "io/byte_source.h"
#include "pipeline/codec.h"
#include "warp/plan.h"

namespace filmstrip {

// One tile on its way from the file to the picture store.
struct Tile {
  const hevc::TileFormat* format;  // which gives the size of tiles of any codec
  const ByteSource* source;
  uint64_t offset;
  uint32_t length, crc;
  uint32_t part;  // its picture's place in its job
  Placement placement;
  ByteSpan bytes;                // set by `read_tiles`
  const char* damage = nullptr;  // why it has no pixels; it then reaches no decoder
  int read_error = 0;            // an errno, if the cause is not the archive
};

// Immutable, and safe to use from any thread. Making one reads none of the index.
class TileSource {
 public:
  // Borrowed: the arrays must outlive the source.
  struct Index {
    Span<uint64_t> offsets;  // of each image's first tile; the others follow it
    Span<int32_t> sizes;     // each image's width and height
    Span<bool> transposed;
    Span<uint32_t> bounds;         // where each image's tiles start in the next two, and their end
    Span<uint32_t> lengths, crcs;  // of each tile: the full size's, and then each level's
    Span<uint8_t> codecs, levels;
  };

  // A streamed archive has no `file`. Sources with one `number` have the same images.
  TileSource(std::shared_ptr<const ByteSource> file, uint32_t number,
             std::shared_ptr<const hevc::TileFormat> format, Index index);

  const std::shared_ptr<const ByteSource>& file() const { return file_; }
  uint32_t number() const { return number_; }
  const hevc::TileFormat& format() const { return *format_; }
  size_t images() const { return index_.offsets.size(); }

  // Throws FormatError unless the image's entries add up. Only then may the methods below be used.
  void check(size_t row) const;

  // Where in the file an image's tiles start, and their length together.
  std::pair<uint64_t, uint64_t> extent(size_t row) const;

  Codec codec(size_t row) const { return static_cast<Codec>(index_.codecs[row]); }
  StoredImage image(size_t row) const;

  // The picture of one of an image's levels, with no memory yet: whole, or just the part of its
  // tiles that covers `needed`.
  Picture picture(size_t row, int level) const;
  Picture picture(size_t row, int level, Box<int> needed) const;

  // Appends the tiles that make up one of those pictures, in file order. A `fetched` piece holds
  // the image's extent, and is read in place of the file.
  void list_tiles(size_t row, const ByteSource* fetched, const Picture& picture, uint32_t part,
                  std::vector<Tile>& tiles) const;

  // A shuffled batch finds none of its index in the CPU's caches. This lets the misses overlap.
  void prefetch(size_t row) const;

 private:
  struct Grid;
  Grid grid(size_t row, int level) const;
  size_t count_tiles(size_t row, int levels) const;

  std::shared_ptr<const ByteSource> file_;
  uint32_t number_;
  std::shared_ptr<const hevc::TileFormat> format_;
  Index index_;
};

}  // namespace filmstrip
