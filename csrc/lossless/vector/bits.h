// Vectors of residuals, and their packed form. See Note [Targets].
#pragma once

#include "lossless/coding.h"
#include "simd/vectors.h"

FILMSTRIP_BEGIN_TARGET
namespace filmstrip::lossless::FILMSTRIP_TARGET {

using simd::FILMSTRIP_TARGET::load, simd::FILMSTRIP_TARGET::store;

constexpr int kVectorBytes = 4 * simd::FILMSTRIP_TARGET::kLanes;

using Pixels [[gnu::vector_size(kVectorBytes)]] = uint8_t;
using Residuals [[gnu::vector_size(kVectorBytes)]] = int8_t;
using Halves [[gnu::vector_size(kVectorBytes)]] = uint64_t;  // each is half of a run

constexpr uint64_t kEachByte = 0x0101010101010101;

// Bit i of byte j changes places with bit j of byte i. So eight small numbers become a few bytes,
// one for each of their bits, with the same steps however many bits they have.
FILMSTRIP_INLINE Halves transpose_bits(Halves bits) {
  Halves moved = (bits ^ bits >> 7) & 0x00aa00aa00aa00aa;
  bits ^= moved ^ moved << 7;
  moved = (bits ^ bits >> 14) & 0x0000cccc0000cccc;
  bits ^= moved ^ moved << 14;
  moved = (bits ^ bits >> 28) & 0x00000000f0f0f0f0;
  return bits ^ moved ^ moved << 28;
}

// Residuals are folded first: 0, -1, 1, -2 become 0, 1, 2, 3.
FILMSTRIP_INLINE Halves pack(Pixels residuals) {
  return transpose_bits(Halves((residuals + residuals) ^ Pixels(Residuals(residuals) < 0)));
}

FILMSTRIP_INLINE Pixels unpack(Halves packed) {
  const Halves folded = transpose_bits(packed);
  return Pixels(folded >> 1 & 0x7f * kEachByte) ^ -Pixels(folded & kEachByte);
}

}  // namespace filmstrip::lossless::FILMSTRIP_TARGET
FILMSTRIP_END_TARGET
