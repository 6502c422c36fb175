#include "pipeline/place.h"

#include <algorithm>
#include <cstring>

#include "simd/words.h"

namespace filmstrip {
namespace {

void place_upright(const hevc::Frame& frame, const Placement& to) {
  const Box<int> box = to.box;
  for (int y = 0; y < box.height(); ++y) {
    std::memcpy(to.picture.luma(box.x0, box.y0 + y), frame.at(0, 0, y), box.width());
  }
  for (int y = 0; y < box.height() / 2; ++y) {
    uint8_t* __restrict pairs = to.picture.chroma(box.x0 / 2, box.y0 / 2 + y);
    const uint8_t* cb = frame.at(1, 0, y);
    const uint8_t* cr = frame.at(2, 0, y);
    for (int x = 0; x < box.width() / 2; ++x) pairs[2 * x] = cb[x], pairs[2 * x + 1] = cr[x];
  }
}

// Sixteen rows of sixteen bytes.
struct Square {
  void* row(int y) { return &rows[y]; }

  void transpose() {
    for (int round = 0; round < 4; ++round) simd::portable::riffle_bytes(rows);
  }

  simd::portable::Words rows[16];
};

void place_transposed(const hevc::Frame& frame, const Placement& to) {
  static_assert(kPictureAlignment == 16);
  const Box<int> box = to.box;
  const Picture picture = to.picture;
  Square square;
  for (int y = 0; y < box.height(); y += 16) {
    for (int x = 0; x < box.width(); x += 16) {
      for (int i = 0; i < 16; ++i) {
        std::memcpy(square.row(i), frame.at(0, y, x + i), 16);
      }
      square.transpose();
      for (int i = 0; i < 16; ++i) {
        std::memcpy(picture.luma(box.x0 + x, box.y0 + y + i), square.row(i), 16);
      }

      // With Cb and Cr on alternate rows, transposing also interleaves them. Half of each row is
      // not needed, but a part of a row could not stay in a register.
      for (int i = 0; i < 16; ++i) {
        const int plane = 1 + i % 2;
        std::memcpy(square.row(i), frame.at(plane, y / 2, (x + i) / 2), 16);
      }
      square.transpose();
      for (int i = 0; i < 8; ++i) {
        std::memcpy(picture.chroma((box.x0 + x) / 2, (box.y0 + y) / 2 + i), square.row(i), 16);
      }
    }
  }
}

}  // namespace

void place(const hevc::Frame& frame, const Placement& to) {
  return to.transposed ? place_transposed(frame, to) : place_upright(frame, to);
}

}  // namespace filmstrip
