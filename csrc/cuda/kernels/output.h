// The end of every warp kernel: colour, and the cast to the output's type.
#pragma once

#include "warp/sampling.h"

namespace filmstrip::kernels {

__device__ inline Pixel shade_or_fill(const Warp& warp, bool visible, const Pixel& pixel) {
  Pixel rgb = shade(warp, pixel);
  if (!visible) rgb = {warp.fill[0], warp.fill[1], warp.fill[2]};
  return rgb;
}

template <Element kElement, int kRows>
__device__ void store_as(const Warp& warp, int x, int y, const Pixel (&pixels)[kRows]) {
  const size_t row = warp.output.index(0, 0, 1), plane = warp.output.index(1, 0, 0);
  size_t index = warp.output.index(0, x, y);
  for (int i = 0; i < kRows && y + i < warp.output.height; ++i, index += row) {
    for (int channel = 0; channel < 3; ++channel) {
      store_element(kElement, warp.output.pixels, index + channel * plane,
                    pixels[i].channels[channel]);
    }
  }
}

// Writes pixels from (x, y) down. A whole block takes one branch, so each type has code of its own
// without a kernel of its own, which would take four times as long to compile.
template <int kRows>
__device__ void store(const Warp& warp, int x, int y, const Pixel (&pixels)[kRows]) {
  switch (warp.output.element) {
    case Element::kUint8:
      return store_as<Element::kUint8>(warp, x, y, pixels);
    case Element::kFloat16:
      return store_as<Element::kFloat16>(warp, x, y, pixels);
    case Element::kBfloat16:
      return store_as<Element::kBfloat16>(warp, x, y, pixels);
    case Element::kFloat32:
      return store_as<Element::kFloat32>(warp, x, y, pixels);
  }
}

}  // namespace filmstrip::kernels
