// Encodes an image as lossless tiles.
#pragma once

#include "base/span.h"
#include "image/image.h"

namespace filmstrip::lossless {

struct Tiles {
  Bytes data;  // end to end, row by row
  std::vector<uint32_t> lengths, crcs;
};

// Tiles at the right and bottom edges hold only the image's own pixels. Throws ArgumentError.
Tiles encode(const Image& image, int tile_width, int tile_height);

}  // namespace filmstrip::lossless
