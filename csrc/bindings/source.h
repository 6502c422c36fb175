// A tile source, with the NumPy arrays that it borrows.
#pragma once

#include "bindings/bindings.h"
#include "pipeline/tile_source.h"

namespace filmstrip::bindings {

struct Source {
  Source(std::shared_ptr<ByteSource> file, uint32_t number,
         std::shared_ptr<hevc::TileFormat> format, Array<uint64_t> offsets, Array<int32_t> sizes,
         Array<bool> transposed, Array<uint32_t> bounds, Array<uint32_t> lengths,
         Array<uint32_t> crcs, Array<uint8_t> codecs, Array<uint8_t> levels)
      : sizes(sizes),
        codecs(codecs),
        others(py::make_tuple(offsets, transposed, bounds, lengths, crcs, levels)),
        tiles(std::move(file), number, std::move(format),
              {span_of(offsets), span_of(sizes), span_of(transposed), span_of(bounds),
               span_of(lengths), span_of(crcs), span_of(codecs), span_of(levels)}) {}

  Array<int32_t> sizes;
  Array<uint8_t> codecs;
  py::tuple others;
  TileSource tiles;
};

}  // namespace filmstrip::bindings
