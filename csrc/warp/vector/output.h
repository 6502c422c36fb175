// The last stage of the vector warps and steps: colour, the cast to the output's type, and its
// layout.
#pragma once

#include <algorithm>
#include <vector>

#include "simd/floats.h"
#include "simd/stores.h"
#include "warp/sampling.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::warp::FILMSTRIP_TARGET {

using namespace simd::FILMSTRIP_TARGET;

constexpr int whole_vectors(int count) { return (count + kLanes - 1) / kLanes * kLanes; }

// Zeros to start with, and aligned so that a vector never straddles two cache lines.
class FloatBuffer {
 public:
  explicit FloatBuffer(size_t size) : lines_((size + 15) / 16) {}
  float* data() { return reinterpret_cast<float*>(lines_.data()); }
  const float* data() const { return reinterpret_cast<const float*>(lines_.data()); }

 private:
  struct alignas(64) Line {
    float values[16];
  };
  std::vector<Line> lines_;
};

// The vector forms of `filmstrip::recolour` and `filmstrip::shade`, in place.
FILMSTRIP_INLINE void recolour(const ColourMatrix& matrix, Floats (&pixels)[3]) {
  const Floats in[] = {pixels[0], pixels[1], pixels[2]};
#pragma GCC unroll 3
  for (int c = 0; c < 3; ++c) {
    const float* m = matrix[c];
    pixels[c] = clamp(m[2] * in[2] + (m[1] * in[1] + (m[0] * in[0] + m[3])), 0, 255);
  }
}

FILMSTRIP_INLINE void shade(const Warp& warp, Floats (&pixels)[3]) {
  recolour(warp.colour, pixels);
  if (warp.tinted) recolour(warp.tint, pixels);
#pragma GCC unroll 3
  for (int c = 0; c < 3; ++c) pixels[c] = pixels[c] * warp.gain[c] + warp.offset[c];
}

#ifdef FILMSTRIP_FEATURES

template <Element kElement>
FILMSTRIP_INLINE auto cast(Floats values) {
  if constexpr (kElement == Element::kFloat32) {
    return Raw(values);
  } else if constexpr (kElement == Element::kFloat16) {
    return narrow_to_halves(values);
  } else if constexpr (kElement == Element::kBfloat16) {
    const Lanes bits = Lanes(values);
    return narrow_to_words(Ints((bits + 0x7fff + (bits >> 16 & 1)) >> 16));
  } else {
    return narrow_to_bytes(round_to_ints(clamp(values, 0, 255)));
  }
}

#endif

// A batch is far larger than the caches, so rows of whole vectors are streamed past them.
template <Element kElement>
void store_row(const float* values, int count, void* to, [[maybe_unused]] bool transient) {
#ifdef FILMSTRIP_FEATURES
  constexpr size_t kSize = sizeof(cast<kElement>(Floats{})) / kLanes;
  const auto at = [to](int i) { return static_cast<uint8_t*>(to) + i * kSize; };
  if (!transient && count % kLanes == 0 &&
      reinterpret_cast<uintptr_t>(to) % (kLanes * kSize) == 0) {
    for (int i = 0; i < count; i += kLanes) stream(at(i), cast<kElement>(load<Floats>(values + i)));
    return;
  }
  if (count >= kLanes) {
    for (int next = 0; next < count; next += kLanes) {
      const int i = std::min(next, count - kLanes);
      store(at(i), cast<kElement>(load<Floats>(values + i)));
    }
    return;
  }
#endif
  for (int i = 0; i < count; ++i) store_element(kElement, to, i, values[i]);
}

// One output row as floats, a plane a channel, on its way to a canvas's type and layout.
class OutputRow {
 public:
  explicit OutputRow(const Canvas& canvas)
      : canvas_(canvas), stride_(whole_vectors(canvas.width) + kLanes), values_(6 * stride_) {}

#ifdef FILMSTRIP_FEATURES
  ~OutputRow() { finish_streaming(); }
#endif

  // A vector may be stored at any column of the row, even the last.
  float* channel(int index) { return values_.data() + index * stride_; }

  void fill(int first, int last, const float (&colour)[3]) {
    for (int c = 0; c < 3; ++c) std::fill(channel(c) + first, channel(c) + last, colour[c]);
  }

  void write(int y) {
    if (canvas_.channels_last) {
      interleave();
      write(channel(3), 3 * canvas_.width, canvas_.index(0, 0, y));
    } else {
      for (int c = 0; c < 3; ++c) write(channel(c), canvas_.width, canvas_.index(c, 0, y));
    }
  }

 private:
  // Each plane is shuffled so that its values already stand in the lanes where they will end up.
  void interleave() {
    constexpr int kThird = kLanes == 8 ? 3 : 11;  // times three it is 1, modulo the lanes
    const float* const planes = channel(0);
    float* to = channel(3);
    for (int x = 0, count = canvas_.width, stride = stride_; x < count; x += kLanes) {
      Floats placed[3];
      for (int c = 0; c < 3; ++c) {
        placed[c] = pick<1>(planes + c * stride + x, (lane_numbers() - c) * kThird & (kLanes - 1));
      }
      for (int i = 0; i < 3; ++i, to += kLanes) {
        const Ints channels = (lane_numbers() + i * kLanes) % 3;
        store(to, channels == 0 ? placed[0] : channels == 1 ? placed[1] : placed[2]);
      }
    }
  }

  void write(const float* values, int count, size_t index) {
    static constexpr decltype(&store_row<Element::kUint8>) kByElement[] = {
        store_row<Element::kUint8>, store_row<Element::kFloat16>, store_row<Element::kBfloat16>,
        store_row<Element::kFloat32>};
    uint8_t* to = static_cast<uint8_t*>(canvas_.pixels) + index * element_bytes(canvas_.element);
    kByElement[static_cast<int>(canvas_.element)](values, count, to, canvas_.transient);
  }

  const Canvas& canvas_;
  int stride_;
  FloatBuffer values_;  // three planes, then room for them interleaved
};

}  // namespace filmstrip::warp::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
