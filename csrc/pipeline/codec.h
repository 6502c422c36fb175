// The ways in which an image's tiles can be coded.
//
// A codec is an entry here, and a Decoder in each backend. The index, the reads, the scheduler and
// the cache treat all alike, and the warps know only whether a picture is RGB.
#pragma once

#include <cstdint>

namespace filmstrip {

// The numbers are the archive's.
enum Codec : uint8_t { kH265, kLossless, kCodecs };

struct CodecTraits {
  bool rgb;         // its pictures are RGB, and not YCbCr 4:2:0
  bool transposes;  // its images may be stored transposed
  // A reduced level is read only if the warp still shrinks it this much. Against PIL's resize of
  // the full size, photos keep 44 dB at 1.2, which is about what H.265 keeps. At 4, even noise and
  // small print differ by little more than rounding.
  float least_shrink;
};

constexpr CodecTraits kCodecTraits[kCodecs] = {
    {false, true, 1.2f},
    {true, false, 4},
};

}  // namespace filmstrip
