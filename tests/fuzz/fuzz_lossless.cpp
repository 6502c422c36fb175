// libFuzzer target for lossless tiles: `make fuzz-lossless`. An input's first four bytes give a
// tile's size and how much of it is wanted. The rest is taken as a tile, which every form must
// decode as the reference does; and as pixels, whose tile they must decode exactly, and alike when
// spoilt.
#include <algorithm>
#include <cstdlib>
#include <optional>

#include "lossless/decode.h"
#include "lossless/encode.h"

using namespace filmstrip;

namespace {

// The picture has no slack, and the tile is a copy, so the sanitizer sees any stray byte.
std::optional<Bytes> decode(InstructionSet set, Bytes tile, int width, int height, Box<int> box) {
  Bytes pixels(3 * box.width() * box.height());
  const Placement to{{pixels.data(), box, width, height, true}, box, false};
  if (!lossless::decoder_for(set)(tile, width, height, to)) return std::nullopt;
  return pixels;
}

std::optional<Bytes> decode_in_every_form(const Bytes& tile, int width, int height, Box<int> box) {
  const auto expected = decode(InstructionSet::kReference, tile, width, height, box);
  for (const std::string& name : instruction_set_names()) {
    if (decode(instruction_set(name), tile, width, height, box) != expected) std::abort();
  }
  return expected;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 5) return 0;
  const int width = 1 + (data[0] | data[1] << 8) % lossless::kMaxWidth, height = 1 + data[2] % 8;
  const int runs = lossless::count_runs(width);
  const Box<int> box{0, 0, lossless::kRun * (runs - data[3] % runs), height - data[2] / 8 % height};
  const Bytes rest(data + 4, data + size);
  decode_in_every_form(rest, width, height, box);

  Bytes rgb(3 * width * height);
  for (size_t i = 0; i < rgb.size(); ++i) rgb[i] = rest[i % rest.size()];
  const Image image{rgb.data(), width, height, 3};
  Bytes tile = lossless::encode(image, lossless::kMaxWidth, height).data;
  const auto planes = decode_in_every_form(tile, width, height, box);
  if (!planes) std::abort();
  for (int c = 0; c < 3; ++c) {
    for (int y = 0; y < box.y1; ++y) {
      for (int x = 0; x < std::min(width, box.x1); ++x) {
        if ((*planes)[(c * box.y1 + y) * box.x1 + x] != image.at(x, y)[c]) std::abort();
      }
    }
  }
  tile[size % tile.size()] ^= rest[0];
  decode_in_every_form(tile, width, height, box);
  return 0;
}
