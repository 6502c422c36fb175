// An RGB image in memory: what a warp writes, and what steps read and write.
#pragma once

#include "warp/element.h"

namespace filmstrip {

constexpr int kMaxOutputSide = 1 << 16;

struct Canvas {
  Element element;
  bool channels_last;
  bool transient;  // a step reads it next, so it should stay in the cache
  int width, height;
  void* pixels;

  FILMSTRIP_SHARED size_t area() const { return static_cast<size_t>(height) * width; }
  FILMSTRIP_SHARED size_t bytes() const { return 3 * area() * element_bytes(element); }

  // The position of a value, in elements.
  FILMSTRIP_SHARED size_t index(int channel, int x, int y) const {
    const size_t pixel = static_cast<size_t>(y) * width + x;
    return channels_last ? pixel * 3 + channel : channel * area() + pixel;
  }

  // The one that lies `count` canvases further on in a batch.
  FILMSTRIP_SHARED Canvas after(size_t count) const {
    Canvas other = *this;
    other.pixels = static_cast<uint8_t*>(pixels) + count * bytes();
    return other;
  }
};

}  // namespace filmstrip
