// Turns images into tiles, each an H.265 picture of its own. See docs/internals/encoder.md.
#pragma once

#include <string>

#include "base/instruction_set.h"
#include "hevc/encode/form.h"
#include "hevc/tile_format.h"

namespace filmstrip::hevc {

// Immutable, so threads may share one.
class Encoder {
 public:
  // Names the bytes that it writes. It must grow whenever the same input would give others.
  static constexpr int kVersion = 2;
  // Below this, the forward transform of a 4x4 block could overflow its 16 bits.
  static constexpr int kMinQp = 10;
  // A.3.2: a coding tree block may take five thirds of its samples' own bits.
  static constexpr int kMaxBlockBits = kBlock * kBlock * 3 / 2 * 8 * 5 / 3;

  struct Input {
    Image rgb;
    bool transposed;  // whether to swap rows and columns before it is cut
  };

  // Throws ArgumentError. A tile in which a block would take more than `max_block_bits`, or which
  // would not fit in a strip, is coded at a higher QP.
  Encoder(int tile_width, int tile_height, int qp, const std::string& effort, InstructionSet set,
          int max_block_bits = kMaxBlockBits);

  int tile_width() const { return width_; }
  int tile_height() const { return height_; }
  const Bytes& parameter_sets() const { return parameter_sets_; }  // in Annex B
  const Bytes& filler() const { return filler_; }                  // a flat grey tile

  // The NAL units of each image's tiles, row by row. Besides those, it holds the planes of one
  // image and a few tiles' pixels at a time.
  std::vector<std::vector<Bytes>> encode(Span<Input> images) const;

  // The two halves of that, for tests. Tiles lie end to end, and so do the Y, Cb and Cr of each.
  // Unless it is null, `reconstruction` gets what the tiles should decode to.
  Bytes cut(const Input& image) const;
  std::vector<Bytes> encode_tiles(ByteSpan pixels, uint8_t* reconstruction) const;

 private:
  size_t tile_bytes() const { return static_cast<size_t>(width_) * height_ * 3 / 2; }
  size_t tile_count(const Input& image) const;
  void cut_tile(const YCbCrImage& planes, bool transposed, size_t index, uint8_t* to) const;
  void append_tiles(TileCoder& coder, ByteSpan pixels, uint8_t* reconstruction,
                    std::vector<Bytes>& tiles) const;
  void code_within_limits(TileCoder& coder, std::vector<TileTask>& tasks, int qp) const;

  int width_, height_, qp_, max_block_bits_;
  const Effort& effort_;
  const EncoderForm& form_;
  Bytes parameter_sets_, filler_;
  size_t max_tile_bytes_ = SIZE_MAX;
};

}  // namespace filmstrip::hevc
