// The unit of decoding.
#pragma once

#include "base/errors.h"
#include "hevc/splice.h"
#include "pipeline/tile_source.h"

namespace filmstrip {

// Tiles of one codec and format, which one decoder takes together. Their job owns them.
struct Strip {
  Tile* begin() const { return first; }
  Tile* end() const { return last; }

  const hevc::TileFormat* format;  // one of those that the decoder was made with
  Tile *first, *last;
};

// The strip as one picture. Damaged tiles are left out, and the others close up.
inline ByteSpan splice(hevc::Splicer& splicer, Strip strip) {
  splicer.begin();
  for (Tile& tile : strip) {
    try {
      if (!tile.damage) splicer.add(tile.bytes);
    } catch (const FormatError&) {
      tile.damage = hevc::kInvalidTile;
    }
  }
  return splicer.finish();
}

}  // namespace filmstrip
