// Runs the portable kernels on what check.py sends, which is a list of byte strings, and answers
// with another. Each is preceded by its length.
#include <cmath>
#include <cstdio>
#include <cstring>
#include <stdexcept>

#include "hevc/decode/stages.h"
#include "hevc/encode/encoder.h"
#include "lossless/decode.h"
#include "lossless/encode.h"
#include "pipeline/place.h"
#include "warp/cpu.h"

using namespace filmstrip;

namespace {

using Messages = std::vector<Bytes>;

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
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

// Gives each tile's planes. Their warps must be the reference's.
Messages decode(const Messages& sets_and_tiles) {
  const hevc::TileFormat format(sets_and_tiles[0], {});
  const int width = format.width(), height = format.height();
  const hevc::Stages stages = hevc::stages_for(InstructionSet::kPortable);
  const auto parser = stages.make_parser();
  hevc::Frame frame;
  frame.reserve(height);
  Messages answers(sets_and_tiles.size() - 1);
  for (size_t added = 0, done = 0; done < answers.size(); ++done) {
    for (; added < answers.size() && added - done < parser->capacity(); ++added) {
      hevc::Slice slice(format, sets_and_tiles[1 + added], width, height);
      slice.tag = &answers[added];
      parser->add(std::move(slice));
    }
    const hevc::ParsedTile& tile = parser->next();
    if (tile.fault) continue;
    stages.reconstruct(tile, frame);
    for (int plane = 0; plane < 3; ++plane) {
      for (int y = 0; y < halved(height, plane > 0); ++y) {
        const size_t count = halved(width, plane > 0);
        append(*static_cast<Bytes*>(tile.slice.tag), {frame.at(plane, 0, y), count});
      }
    }
  }

  Bytes pixels(width * height * 3 / 2 + kPictureSlack);
  const Picture picture{pixels.data(), {0, 0, height, width}, height, width};
  place(frame, {picture, picture.region, true});
  require(*picture.luma(5, 18) == *frame.at(0, 18, 5), "a tile is placed wrongly");
  for (const float turn : {0.0f, 0.3f}) {
    const auto fast = warped(picture, turn, InstructionSet::kPortable);
    const auto plain = warped(picture, turn, InstructionSet::kReference);
    for (size_t i = 0; i < fast.size(); ++i)
      require(std::abs(fast[i] - plain[i]) < 0.02f, "a warp differs from the reference's");
  }
  return answers;
}

// Gives the image's H.265 tiles, end to end.
Messages encode(const Image& image, int qp, const char* effort) {
  const hevc::Encoder encoder(64, 64, qp, effort, InstructionSet::kPortable);
  const auto encoded = encoder.encode(std::vector<hevc::Encoder::Input>{{image, false}});
  Messages answers(1);
  for (const Bytes& tile : encoded[0]) append(answers[0], tile);
  return answers;
}

// Gives the image as one lossless tile, its CRC, and the planes that it decodes to.
Messages round_trip(const Image& image) {
  const lossless::Tiles tiles = lossless::encode(image, image.width, image.height);
  Bytes crc(sizeof(uint32_t)), planes(3 * image.width * image.height + kPictureSlack);
  std::memcpy(crc.data(), tiles.crcs.data(), crc.size());
  const Picture picture{
      planes.data(), {0, 0, image.width, image.height}, image.width, image.height, true};
  const auto kernel = lossless::decoder_for(InstructionSet::kPortable);
  require(kernel(tiles.data, image.width, image.height, {picture, picture.region, false}),
          "a lossless tile is refused");
  planes.resize(picture.bytes());
  return {tiles.data, crc, planes};
}

}  // namespace

// Usage: run decode | run lossless WIDTH HEIGHT | run encode WIDTH HEIGHT QP EFFORT
int main(int, char** arguments) {
  Messages messages;
  for (uint32_t size; fread(&size, sizeof size, 1, stdin) == 1;)
    require(fread(messages.emplace_back(size).data(), 1, size, stdin) == size,
            "input is cut short");

  const std::string job = arguments[1];
  if (job == "decode") {
    messages = decode(messages);
  } else {
    const Image image{messages[0].data(), std::stoi(arguments[2]), std::stoi(arguments[3]), 3};
    messages = job == "lossless" ? round_trip(image)
                                 : encode(image, std::stoi(arguments[4]), arguments[5]);
  }
  for (const Bytes& message : messages) {
    const auto size = static_cast<uint32_t>(message.size());
    fwrite(&size, sizeof size, 1, stdout);
    fwrite(message.data(), 1, size, stdout);
  }
}
