// Decodes the tile in one file under the parameter sets in another, with the portable kernels, and
// writes its planes. It fails if their warps of those pixels differ from the reference's.
#include <cmath>
#include <cstdio>
#include <fstream>
#include <iterator>

#include "hevc/decode/stages.h"
#include "pipeline/place.h"
#include "warp/cpu.h"

using namespace filmstrip;

namespace {

Bytes read(const char* path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<float> warped(const Picture& picture, float turn, InstructionSet set) {
  constexpr int kSide = 37;
  std::vector<float> output(3 * kSide * kSide);
  const float width = picture.width, height = picture.height;
  const Warp warp{picture,
                  {1.5f, turn, -3, -turn, 0.8f, 2, 0, 0, 1},
                  {1.5f, 1},
                  picture.region,
                  {0, 0, width, height},
                  {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}},
                  {1, 1, 1},
                  {},
                  {},
                  Filter::kBicubic,
                  false,
                  {Element::kFloat32, true, false, kSide, kSide, output.data()}};
  warp_kernel(set)(warp);
  return output;
}

}  // namespace

int main(int, char** paths) {
  const hevc::TileFormat format(read(paths[1]), {});
  const int width = format.width(), height = format.height();
  const hevc::Stages stages = hevc::stages_for(InstructionSet::kPortable);
  const auto parser = stages.make_parser();
  parser->add({format, read(paths[2]), width, height});
  const hevc::ParsedTile& tile = parser->next();
  if (tile.fault) return 1;
  hevc::Frame frame;
  frame.reserve(height);
  stages.reconstruct(tile, frame);
  for (int plane = 0; plane < 3; ++plane) {
    const int halved = plane > 0;
    for (int y = 0; y < height >> halved; ++y)
      fwrite(frame.at(plane, 0, y), 1, width >> halved, stdout);
  }

  Bytes pixels(width * height * 3 / 2 + kPictureSlack);
  const Picture picture{pixels.data(), {0, 0, width, height}, width, height};
  place(frame, {picture, picture.region, false});
  for (const float turn : {0.0f, 0.3f}) {
    const auto fast = warped(picture, turn, InstructionSet::kPortable);
    const auto plain = warped(picture, turn, InstructionSet::kReference);
    for (size_t i = 0; i < fast.size(); ++i) {
      if (!(std::abs(fast[i] - plain[i]) < 0.02f)) return 2;
    }
  }
}
