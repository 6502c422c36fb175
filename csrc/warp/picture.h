// A decoded image in the picture store, and the place of one tile in it.
// Plain data, shared by the host and the CUDA kernels.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define FILMSTRIP_SHARED __host__ __device__ inline
#else
#define FILMSTRIP_SHARED inline
#endif

namespace filmstrip {

// Pixels [x0, x1) x [y0, y1).
template <typename T>
struct Box {
  T x0, y0, x1, y1;

  FILMSTRIP_SHARED T width() const { return x1 - x0; }
  FILMSTRIP_SHARED T height() const { return y1 - y0; }
  FILMSTRIP_SHARED bool empty() const { return !(x0 < x1 && y0 < y1); }
  FILMSTRIP_SHARED bool holds(const Box& inner) const {
    return x0 <= inner.x0 && y0 <= inner.y0 && inner.x1 <= x1 && inner.y1 <= y1;
  }
};

// The sides of a picture's region are multiples of this, so SIMD code needs no tail loops.
constexpr int kPictureAlignment = 16;

// Kernels may read, and ignore, this many bytes past the end of a picture; on a GPU, also
// before its start.
constexpr size_t kPictureSlack = 64;

// Part of one level of an image, always upright. It is either rows of luma and then half as many
// rows of interleaved CbCr, or a plane each of R, G and B. All planes have the region's width as
// their pitch. The store owns the memory.
struct Picture {
  uint8_t* pixels;
  Box<int> region;    // what is held, in the level's pixels
  int width, height;  // of the whole level
  bool rgb = false;
  uint8_t level = 0;  // how many times the image was halved

  FILMSTRIP_SHARED size_t pitch() const { return region.width(); }
  FILMSTRIP_SHARED size_t plane_bytes() const { return pitch() * region.height(); }
  FILMSTRIP_SHARED size_t bytes() const { return rgb ? plane_bytes() * 3 : plane_bytes() / 2 * 3; }
  // What it takes in a store. Another thread may be writing the next picture while this one is
  // read.
  FILMSTRIP_SHARED size_t room() const { return bytes() + kPictureSlack; }

  // Coordinates count from the image's corner, so the region never enters a warp's arithmetic.
  FILMSTRIP_SHARED uint8_t* at(int plane, int x, int y) const {
    return pixels + (plane * region.height() + y - region.y0) * pitch() + (x - region.x0);
  }
  FILMSTRIP_SHARED uint8_t* luma(int x, int y) const { return at(0, x, y); }
  // The CbCr pair at (x, y) of the half-size chroma grid.
  FILMSTRIP_SHARED uint8_t* chroma(int x, int y) const {
    return pixels + (region.height() + y - region.y0 / 2) * pitch() + (2 * x - region.x0);
  }
};

// Where a decoded tile goes. The padding that falls outside `box` is dropped.
struct Placement {
  Picture picture;
  Box<int> box;     // in the image's pixels; its corner is the tile's corner
  bool transposed;  // the tile's rows are the image's columns
};

// A decoded RGB tile on its way into a picture: it is a picture itself, whose region is its box.
struct TileCopy {
  Picture from, to;
};

// Decoded tiles, one below the other, as NVDEC lays them out (NV12).
struct Surface {
  const uint8_t* luma;
  const uint8_t* chroma;
  size_t pitch;
  int tile_height;
};

}  // namespace filmstrip
