// Decodes tiles on the CPU and copies them into pictures.
//
// Tiles are decoded one by one, not as strips. libavcodec's cost for each picture is small, no
// filler is decoded, the pixels are still in cache when they are copied, and an error has a name.
#pragma once

#include "pipeline/backend.h"
#include "pipeline/libavcodec.h"

namespace filmstrip {

// A whole small image, but few enough tiles that threads share a large one.
constexpr Decoder::Appetite kSoftwareAppetite{16, SIZE_MAX, true};

class TileDecoder {
 public:
  // Decodes a tile to `to`, in host memory, at least as far down as its own placement reaches.
  // A tile that does not decode is marked as damaged.
  void decode(Tile& tile, Placement to);

 private:
  // A codec that sees only the top of each tile, or all of it. Changing that would be slow.
  class Lane {
   public:
    std::optional<Frame> decode(const Tile& tile, int rows);

   private:
    Libavcodec codec_;
    const hevc::TileFormat* format_ = nullptr;  // whose parameter sets the codec holds
    Bytes packet_;
  };

  Lane whole_, top_;
};

}  // namespace filmstrip
