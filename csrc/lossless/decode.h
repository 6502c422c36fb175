// Decodes lossless tiles. Every form gives the same result for any bytes, valid or not.
#pragma once

#include "base/instruction_set.h"
#include "base/span.h"
#include "lossless/coding.h"
#include "warp/picture.h"

namespace filmstrip::lossless {

inline constexpr char kInvalidTile[] = "a lossless tile is not valid";

// Decodes a tile of `width` by `height` pixels as far as the placement takes it, into an RGB
// picture in host memory. False if the bytes are not such a tile.
using Kernel = bool (*)(ByteSpan tile, int width, int height, const Placement& to);

Kernel decoder_for(InstructionSet set);

namespace reference {
bool decode(ByteSpan tile, int width, int height, const Placement& to);
}
namespace portable {
bool decode(ByteSpan tile, int width, int height, const Placement& to);
}
namespace avx2 {
bool decode(ByteSpan tile, int width, int height, const Placement& to);
}
namespace avx512 {
bool decode(ByteSpan tile, int width, int height, const Placement& to);
}

}  // namespace filmstrip::lossless
