// The two stages of decoding, and their forms.
//
// Parsing turns a tile's bytes into blocks and levels, and never looks at pixels. Reconstruction
// predicts each block from its neighbours and adds its residual. Every form of a stage gives the
// same result for any bytes, valid or not, in time bounded by the tile's area.
#pragma once

#include "base/instruction_set.h"
#include "hevc/decode/frame.h"
#include "hevc/decode/parsed_tile.h"

namespace filmstrip::hevc {

class Parser {
 public:
  virtual ~Parser() = default;
  // How many tiles it can hold. It is fastest when full.
  virtual size_t capacity() const = 0;
  // It must not be full.
  virtual void add(Slice slice) = 0;
  // Parses until any of its tiles is done, and gives that one up; so it must hold one. The result
  // lasts until the next call of either method.
  virtual ParsedTile& next() = 0;
};

// A parser of one tile at a time.
template <void kParse(ParsedTile&)>
class SerialParser final : public Parser {
 public:
  size_t capacity() const override { return 1; }
  void add(Slice slice) override { tile_.begin(std::move(slice)); }
  ParsedTile& next() override {
    kParse(tile_);
    return tile_;
  }

 private:
  ParsedTile tile_;
};

struct Stages {
  std::unique_ptr<Parser> (*make_parser)();
  // The tile must have no fault, and the frame must have room for it.
  void (*reconstruct)(const ParsedTile& tile, Frame& frame);
};

Stages stages_for(InstructionSet set);

namespace reference {
void parse(ParsedTile& tile);
void reconstruct(const ParsedTile& tile, Frame& frame);
}  // namespace reference

namespace portable {
void parse(ParsedTile& tile);
}

namespace narrow {
extern const Stages kStages;
}

namespace avx2 {
extern const Stages kStages;
}

namespace avx512 {
extern const Stages kStages;
}

}  // namespace filmstrip::hevc
