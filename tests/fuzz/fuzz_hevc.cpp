// libFuzzer target for the H.265 header parsers and the splice: `make fuzz-hevc`.
// An input is one byte of strip height, one byte of length, parameter sets of that length, a tile.
#include <algorithm>
#include <cstdlib>

#include "base/errors.h"
#include "hevc/splice.h"

using namespace filmstrip;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size < 2 || size < 2u + data[1]) return 0;
  const Bytes sets(data + 2, data + 2 + data[1]), tile(data + 2 + data[1], data + size);
  try {
    const hevc::TileFormat format(sets, tile);
    hevc::Splicer splicer(format, data[0] * 40);
    splicer.add(tile);
    const ByteSpan strip = splicer.finish();
    if (tile.size() > 64 &&
        !std::equal(tile.begin() + 64, tile.end(), strip.end() - (tile.size() - 64))) {
      std::abort();  // the slice data was changed
    }
    try {  // what the splice writes, it must be able to read
      const hevc::TileFormat tall(format.parameter_sets_for(splicer.rows()), tile);
      if (tall.width() != format.width() || tall.height() != splicer.rows()) std::abort();
    } catch (const FormatError&) {
      std::abort();
    }
  } catch (const FormatError&) {
  }
  return 0;
}
