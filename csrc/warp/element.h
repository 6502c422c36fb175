// The types that the warp can write, and the casts to them. All round to nearest, ties to even.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "warp/picture.h"

namespace filmstrip {

enum class Element : uint8_t { kUint8, kFloat16, kBfloat16, kFloat32 };

FILMSTRIP_SHARED size_t element_bytes(Element element) {
  return element == Element::kUint8 ? 1 : element == Element::kFloat32 ? 4 : 2;
}

FILMSTRIP_SHARED uint32_t float_bits(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

FILMSTRIP_SHARED uint16_t to_float16(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t sign = (float_bits(value) >> 16) & 0x8000;
  const float magnitude = fabsf(value);
  if (value != value) return 0x7e00;
  if (magnitude >= 65520.0f) return sign | 0x7c00;
  if (magnitude < 0x1p-14f) return sign | static_cast<uint32_t>(rintf(magnitude * 0x1p24f));
  const uint32_t rebased = float_bits(magnitude) - ((127u - 15u) << 23);
  return sign | ((rebased + 0xfff + ((rebased >> 13) & 1)) >> 13);
#endif
}

FILMSTRIP_SHARED uint16_t to_bfloat16(float value) {
  if (value != value) return 0x7fc0;  // a GPU's NaN has every bit set, and would round to -0
  const uint32_t bits = float_bits(value);
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

FILMSTRIP_SHARED void store_element(Element element, void* base, size_t index, float value) {
  switch (element) {
    case Element::kUint8:
      static_cast<uint8_t*>(base)[index] =
          static_cast<uint8_t>(rintf(fminf(fmaxf(value, 0.0f), 255.0f)));
      break;
    case Element::kFloat16:
      static_cast<uint16_t*>(base)[index] = to_float16(value);
      break;
    case Element::kBfloat16:
      static_cast<uint16_t*>(base)[index] = to_bfloat16(value);
      break;
    case Element::kFloat32:
      static_cast<float*>(base)[index] = value;
      break;
  }
}

}  // namespace filmstrip
