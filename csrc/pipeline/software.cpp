#include "pipeline/software.h"

#include <algorithm>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "hevc/bits.h"

namespace filmstrip {
namespace {

void place_upright(const Frame& frame, const Placement& to) {
  const Box<int> box = to.box;
  for (int y = 0; y < box.height(); ++y) {
    std::memcpy(to.picture.luma(box.x0, box.y0 + y), frame.planes[0] + y * frame.pitches[0],
                box.width());
  }
  for (int y = 0; y < box.height() / 2; ++y) {
    uint8_t* __restrict pairs = to.picture.chroma(box.x0 / 2, box.y0 / 2 + y);
    const uint8_t* cb = frame.planes[1] + y * frame.pitches[1];
    const uint8_t* cr = frame.planes[2] + y * frame.pitches[2];
    for (int x = 0; x < box.width() / 2; ++x) pairs[2 * x] = cb[x], pairs[2 * x + 1] = cr[x];
  }
}

// Sixteen rows of sixteen bytes.
struct Block {
  uint8_t* row(int y) { return bytes[y]; }

  void transpose() {
#ifdef __SSE2__
    // Four perfect shuffles of the rows.
    __m128i rows[16], shuffled[16];
    std::memcpy(rows, bytes, sizeof rows);
    for (int round = 0; round < 4; ++round) {
      for (int y = 0; y < 8; ++y) {
        shuffled[2 * y] = _mm_unpacklo_epi8(rows[y], rows[y + 8]);
        shuffled[2 * y + 1] = _mm_unpackhi_epi8(rows[y], rows[y + 8]);
      }
      std::copy_n(shuffled, 16, rows);
    }
    std::memcpy(bytes, rows, sizeof rows);
#else
    for (int y = 0; y < 16; ++y) {
      for (int x = 0; x < y; ++x) std::swap(bytes[y][x], bytes[x][y]);
    }
#endif
  }

  uint8_t bytes[16][16] = {};
};

void place_transposed(const Frame& frame, const Placement& to) {
  static_assert(kPictureAlignment == 16);
  const Box<int> box = to.box;
  const Picture picture = to.picture;
  Block block;
  for (int y = 0; y < box.height(); y += 16) {
    for (int x = 0; x < box.width(); x += 16) {
      for (int i = 0; i < 16; ++i) {
        std::memcpy(block.row(i), frame.planes[0] + (x + i) * frame.pitches[0] + y, 16);
      }
      block.transpose();
      for (int i = 0; i < 16; ++i) {
        std::memcpy(picture.luma(box.x0 + x, box.y0 + y + i), block.row(i), 16);
      }

      // With Cb and Cr on alternate rows, transposing also interleaves them.
      for (int i = 0; i < 16; ++i) {
        const int plane = 1 + i % 2;
        std::memcpy(block.row(i), frame.planes[plane] + (x + i) / 2 * frame.pitches[plane] + y / 2,
                    8);
      }
      block.transpose();
      for (int i = 0; i < 8; ++i) {
        std::memcpy(picture.chroma((box.x0 + x) / 2, (box.y0 + y) / 2 + i), block.row(i), 16);
      }
    }
  }
}

}  // namespace

std::optional<Frame> TileDecoder::Lane::decode(const Tile& tile, int rows) {
  const hevc::TileFormat& format = tile.source->format();
  packet_.clear();
  if (format_ != &format) append(packet_, format.parameter_sets_for(rows));
  hevc::append_start_code(packet_);
  append(packet_, tile.bytes);

  const std::optional<Frame> frame = codec_.decode(packet_.data(), packet_.size());
  const bool sound = frame && frame->width == format.width() && frame->height == rows;
  format_ = sound ? &format : nullptr;
  return sound ? frame : std::nullopt;
}

// Rows of blocks are coded from the top, and depend on none below them. Told that the picture is
// shorter, libavcodec stops there. No standard promises that, so a refusal is not yet damage.
void TileDecoder::decode(Tile& tile, Placement to) {
  const int height = tile.source->format().height();
  const int half = height / 2 / hevc::kBlock * hevc::kBlock;
  const Placement& wanted = tile.placement;
  std::optional<Frame> frame;
  if ((wanted.transposed ? wanted.box.width() : wanted.box.height()) <= half) {
    frame = top_.decode(tile, half);
  }
  if (!frame) frame = whole_.decode(tile, height);

  if (!frame) {
    tile.damage = "a tile is not valid H.265";
  } else if (to.transposed) {
    place_transposed(*frame, to);
  } else {
    to.box.y1 = std::min(to.box.y1, to.box.y0 + frame->height);
    place_upright(*frame, to);
  }
}

}  // namespace filmstrip
