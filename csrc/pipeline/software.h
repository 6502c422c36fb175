// Decodes tiles on the CPU.
//
// H.265 tiles are decoded as they are, not spliced: no filler is decoded, their pixels are still in
// cache when they are copied, and a fault has an owner. The parser wants many at once, so the tiles
// of several strips are under way together, and come out in any order.
#pragma once

#include <deque>

#include "hevc/decode/stages.h"
#include "lossless/decode.h"
#include "pipeline/backend.h"

namespace filmstrip {

// A whole small image, but few enough tiles that threads share a large one.
constexpr Decoder::Limits kSoftwareLimits{16, SIZE_MAX, 0};

// The part of a tile that its placement takes, as the tile is stored.
inline Box<int> wanted_part(const Placement& to) {
  const int width = to.box.width(), height = to.box.height();
  return {0, 0, to.transposed ? height : width, to.transposed ? width : height};
}

// Decodes a lossless tile into a picture in host memory that holds its box. False if the tile is
// damaged, which it marks if it finds so.
bool decode_lossless(lossless::Kernel kernel, Tile& tile, const Picture& picture);

class TileDecoder {
 public:
  explicit TileDecoder(InstructionSet set);

  bool idle() const { return strips_.empty(); }
  bool has_room() const { return waiting_.size() + parsing_ < parser_->capacity(); }
  // Copies the tiles' bytes.
  void start(Strip strip);

  // Decodes one more tile, if the strips under way have one, and gives it. Its wanted part is then
  // in `frame()`. A tile that does not decode is marked as damaged, and not given.
  Tile* decode_next();
  const hevc::Frame& frame() const { return frame_; }

  // Gives up a strip that has no tile left to decode, if there is one.
  std::optional<Strip> take_finished();

 private:
  struct Progress {
    Strip strip;
    size_t tiles_left;
  };

  const hevc::Stages stages_;
  const std::unique_ptr<hevc::Parser> parser_;
  std::deque<hevc::Slice> waiting_;
  size_t parsing_ = 0;
  std::vector<Progress> strips_;
  hevc::Frame frame_;
};

}  // namespace filmstrip
