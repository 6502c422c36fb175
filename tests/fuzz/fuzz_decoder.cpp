// libFuzzer target for the CPU's decoder: `make fuzz-decoder`. Every fast form that the processor
// has, or the one in FILMSTRIP_CPU_KERNEL, must give the reference's pixels or its fault.
// An input is laid out as for fuzz_hevc.cpp, but its first byte says how much of the tile is
// wanted.
#include <cstdlib>

#include "base/errors.h"
#include "hevc/decode/stages.h"

using namespace filmstrip;
using namespace filmstrip::hevc;

namespace {

constexpr size_t kVariants = 5;
constexpr size_t kTiles = 19;  // the variants in turn, so that every lane is used, and some again

// The input's tile, others that part from it at different points, and one in another format.
std::vector<Slice> variants_of(const TileFormat& usual, const TileFormat& other, const Bytes& tile,
                               int wanted) {
  std::vector<Slice> slices;
  for (size_t i = 0; i < kVariants; ++i) {
    const TileFormat& format = i == 1 ? other : usual;
    Bytes bytes = tile;
    if (i > 1 && bytes.size() > 4)
      bytes[4 + (bytes.size() - 4) * (i - 2) / (kVariants - 2)] ^= 1 << i;
    const int width = format.width() - wanted % 16 * kBlock % format.width();
    const int height = format.height() - wanted / 16 * kBlock % format.height();
    slices.emplace_back(format, bytes, width, height);
  }
  return slices;
}

// The fault, or the pixels of the coding tree blocks that were wanted.
std::string outcome_of(const ParsedTile& tile, const Stages& stages, Frame& frame) {
  if (tile.fault) return tile.fault;
  frame.reserve(tile.slice.format->height());
  stages.reconstruct(tile, frame);
  std::string pixels;
  for (int tree = 0, columns = tile.slice.tree_columns(); tree < tile.slice.trees_wanted; ++tree) {
    for (int plane = 0; plane < 3; ++plane) {
      const int side = plane ? kBlock / 2 : kBlock;
      for (int y = 0; y < side; ++y) {
        const uint8_t* row = frame.at(plane, tree % columns * side, tree / columns * side + y);
        pixels.append(reinterpret_cast<const char*>(row), side);
      }
    }
  }
  return pixels;
}

std::vector<std::string> decode(const std::vector<Slice>& slices, const std::string& form) {
  const Stages stages = stages_for(instruction_set(form));
  const auto parser = stages.make_parser();
  const size_t count = parser->capacity() > 1 ? kTiles : slices.size();
  std::vector<std::string> outcomes(count);
  Frame frame;
  for (size_t added = 0, done = 0; done < count; ++done) {
    for (; added < count && added - done < parser->capacity(); ++added) {
      Slice slice = slices[added % slices.size()];
      slice.tag = &outcomes[added];
      parser->add(std::move(slice));
    }
    const ParsedTile& tile = parser->next();
    *static_cast<std::string*>(tile.slice.tag) = outcome_of(tile, stages, frame);
  }
  return outcomes;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2 || size < 2u + data[1]) return 0;
  const Bytes sets(data + 2, data + 2 + data[1]), tile(data + 2 + data[1], data + size);
  try {
    const TileFormat format(sets, {});
    const TileFormat shorter(format.parameter_sets_for(kBlock), {});
    const std::vector<Slice> slices = variants_of(format, shorter, tile, data[0]);
    std::vector<std::string> expected;
    for (size_t i = 0; i < kTiles; ++i) {
      expected.push_back(i < kVariants ? decode({slices[i]}, "reference")[0]
                                       : expected[i - kVariants]);
    }
    const char* only = std::getenv("FILMSTRIP_CPU_KERNEL");
    for (const std::string& form : instruction_set_names()) {
      const bool chosen = only ? form == only : form != "reference";
      if (!chosen) continue;
      const auto actual = decode(slices, form);
      if (!std::equal(actual.begin(), actual.end(), expected.begin())) std::abort();
    }
  } catch (const FormatError&) {
  }
  return 0;
}
