// Sets up the warp that is measured, and works out its pixels with the plain reference.
#include "warp/sampling.h"

using namespace filmstrip;

// Shrinks the middle of a square picture to float16, turned by `angle`.
extern "C" void prepare(Warp* warp, uint8_t* pixels, int picture_side, void* output, void* expected,
                        int side, int filter, float shrink, float angle) {
  const float c = shrink * cosf(angle), s = shrink * sinf(angle);
  const float middle = picture_side / 2.0f, half = side / 2.0f, extent = picture_side;
  const Box<int> whole{0, 0, picture_side, picture_side};
  *warp = {{pixels, whole, picture_side, picture_side},
           {c, -s, middle - half * (c - s), s, c, middle - half * (s + c), 0, 0, 1},
           {shrink, shrink},
           whole,
           {0, 0, extent, extent},
           {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}},
           {1, 1, 1},
           {},
           {},
           static_cast<Filter>(filter),
           false,
           {Element::kFloat16, false, false, side, side, expected}};
  for (int y = 0; y < side; ++y) {
    for (int x = 0; x < side; ++x) warp_pixel(*warp, x, y);
  }
  warp->output.pixels = output;
}
