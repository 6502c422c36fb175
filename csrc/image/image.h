// An image as the builder has it, and its halving.
#pragma once

#include <cstddef>
#include <cstdint>

namespace filmstrip {

// Rows of pixels, end to end. A pixel is R, G and B, and perhaps a fourth byte that means nothing.
struct Image {
  const uint8_t* pixels;
  int width, height, pixel_bytes;

  size_t row_bytes() const { return static_cast<size_t>(width) * pixel_bytes; }
  const uint8_t* at(int x, int y) const { return pixels + y * row_bytes() + x * pixel_bytes; }
};

// A side of an image that has been halved `level` times.
constexpr int halved(int side, int level = 1) { return ((side - 1) >> level) + 1; }

// Writes the image's next level, with pixels of the same bytes. The filter is Lanczos's, with three
// lobes. Pixel i is centred between pixels 2i and 2i + 1, and the edges are repeated. Where
// that would overshoot black or white, it is eased so that the image keeps its brightness.
void halve(const Image& image, uint8_t* to);

}  // namespace filmstrip
