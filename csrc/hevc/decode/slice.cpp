#include "hevc/decode/slice.h"

#include <cstring>

#include "hevc/slice_header.h"
#include "hevc/standard.h"

namespace filmstrip::hevc {
namespace {

void append_unescaped(Bytes& to, ByteSpan escaped) {
  const uint8_t *copied = escaped.begin(), *const end = escaped.end();
  for (const uint8_t* at = copied; at != end; ++at) {
    at = static_cast<const uint8_t*>(std::memchr(at, kEscape, end - at));
    if (!at) break;
    if (at - copied < 2 || at[-1] != 0 || at[-2] != 0) continue;
    to.insert(to.end(), copied, at);
    copied = at + 1;
  }
  to.insert(to.end(), copied, end);
}

}  // namespace

Slice::Slice(const TileFormat& format, ByteSpan tile, int width, int height) : format(&format) {
  format.require_tile_size();
  if (std::min(width, height) < 1 || width > format.width() || height > format.height()) {
    throw std::logic_error("a tile is smaller than the part wanted of it");
  }
  trees_wanted = (height - 1) / kBlock * tree_columns() + (width - 1) / kBlock + 1;

  const SliceHeader header = read_slice_header(format, tile);
  qp = format.coding().qp + header.qp_delta;
  scales[0] = level_scale(qp);
  for (int i = 0; i < 2; ++i) {
    const int offset = format.coding().chroma_qp_offsets[i] + header.chroma_qp_offsets[i];
    scales[1 + i] = level_scale(chroma_qp(qp + offset));
  }

  data.reserve(header.data.size() + kPadding);
  append_unescaped(data, header.data);
  data.resize(data.size() + kPadding);
  // 9.3.2.5. Parsers rely on the arithmetic decoder's offset being less than its range.
  if (first_offset() >= 510) throw FormatError("a tile's data starts wrongly");
}

}  // namespace filmstrip::hevc
