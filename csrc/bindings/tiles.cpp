// Checksums, tile formats, the splice, tile sources, and the making of levels and lossless tiles.
#include "base/crc32c.h"
#include "bindings/source.h"
#include "hevc/splice.h"
#include "lossless/encode.h"

namespace filmstrip::bindings {
namespace {

using namespace py::literals;

py::bytes splice(const hevc::TileFormat& format, const std::vector<py::bytes>& tiles, int rows) {
  hevc::Splicer splicer(format, rows);
  for (const py::bytes& tile : tiles) splicer.add(Borrowed(tile).span());
  const ByteSpan strip = splicer.finish();
  return {reinterpret_cast<const char*>(strip.data()), strip.size()};
}

constexpr size_t kWorthReleasing = 1 << 20;  // bytes, for which the GIL is given up

py::array_t<uint32_t> crc32c_of_pieces(const py::buffer& data, const Array<uint64_t>& starts,
                                       const Array<uint64_t>& lengths) {
  if (starts.size() != lengths.size()) throw std::logic_error("each piece needs a length");
  const Borrowed borrowed(data);
  const ByteSpan bytes = borrowed.span();
  const size_t count = starts.size();
  py::array_t<uint32_t> crcs(count);
  uint32_t* const to = crcs.mutable_data();
  {
    const WithoutGil released;
    for (size_t i = 0; i < count; ++i) {
      const uint64_t start = starts.data()[i], length = lengths.data()[i];
      if (start > bytes.size() || length > bytes.size() - start) {
        throw std::logic_error("a piece lies outside the data");
      }
      to[i] = crc32c({bytes.data() + start, length});
    }
  }
  return crcs;
}

void check_source(const Source& source) {
  const WithoutGil released;
  hevc::Splicer(source.tiles.format(), 0).finish();  // throws unless the filler is a tile
  for (size_t row = 0; row < source.tiles.images(); ++row) source.tiles.check(row);
}

// Of a source that has been checked: the largest and the sum of its images' smallest levels, which
// are about what a crop reads, and the sum of all levels.
std::tuple<size_t, size_t, size_t> picture_bytes(const Source& source) {
  size_t largest = 0, smallest_levels = 0, all = 0;
  for (size_t row = 0; row < source.tiles.images(); ++row) {
    size_t bytes = 0;
    for (int level = 0; level < source.tiles.image(row).levels; ++level) {
      all += bytes = source.tiles.picture(row, level).room();
    }
    largest = std::max(largest, bytes), smallest_levels += bytes;
  }
  return {largest, smallest_levels, all};
}

Array<uint8_t> halve_array(const Array<uint8_t>& array) {
  const Image image = image_of(array);
  Array<uint8_t> half({halved(image.height), halved(image.width), image.pixel_bytes});
  uint8_t* const pixels = half.mutable_data();
  {
    const WithoutGil released;
    halve(image, pixels);
  }
  return half;
}

py::tuple encode_lossless(const Array<uint8_t>& array, int tile_width, int tile_height) {
  const Image image = image_of(array);
  lossless::Tiles tiles;
  {
    const WithoutGil released;
    tiles = lossless::encode(image, tile_width, tile_height);
  }
  return py::make_tuple(
      py::bytes(reinterpret_cast<const char*>(tiles.data.data()), tiles.data.size()),
      Array<uint32_t>(tiles.lengths.size(), tiles.lengths.data()),
      Array<uint32_t>(tiles.crcs.size(), tiles.crcs.data()));
}

std::pair<uint64_t, uint64_t> extent(const Source& source, size_t row) {
  if (row >= source.tiles.images()) throw std::out_of_range("there is no such image");
  source.tiles.check(row);
  return source.tiles.extent(row);
}

}  // namespace

void bind_tiles(py::module_& module) {
  module.def(
      "crc32c",
      [](const py::buffer& data, uint32_t crc) {
        const Borrowed bytes(data);
        std::optional<WithoutGil> released;
        if (bytes.span().size() > kWorthReleasing) released.emplace();
        return crc32c(bytes.span(), crc);
      },
      "data"_a, "crc"_a = 0);
  module.def("crc32c_of_pieces", crc32c_of_pieces, "data"_a, "starts"_a, "lengths"_a);

  module.def("halve", halve_array, "image"_a);
  module.def("encode_lossless", encode_lossless, "image"_a, "tile_width"_a, "tile_height"_a);

  py::class_<hevc::TileFormat, std::shared_ptr<hevc::TileFormat>>(module, "TileFormat")
      .def(py::init([](const py::bytes& parameter_sets, const py::bytes& filler) {
             return hevc::TileFormat(Borrowed(parameter_sets).copy(), Borrowed(filler).copy());
           }),
           "parameter_sets"_a, "filler"_a)
      .def_property_readonly("meaning", &hevc::TileFormat::meaning)
      .def("splice", splice, "tiles"_a, "rows"_a);

  py::class_<Source>(module, "TileSource")
      .def(py::init<std::shared_ptr<ByteSource>, uint32_t, std::shared_ptr<hevc::TileFormat>,
                    Array<uint64_t>, Array<int32_t>, Array<bool>, Array<uint32_t>, Array<uint32_t>,
                    Array<uint32_t>, Array<uint8_t>, Array<uint8_t>>(),
           "file"_a, "number"_a, "format"_a, "offsets"_a, "sizes"_a, "transposed"_a, "bounds"_a,
           "lengths"_a, "crcs"_a, "codecs"_a, "levels"_a)
      .def("check", check_source)
      .def("picture_bytes", picture_bytes)
      .def("extent", extent, "row"_a)
      .def_readonly("codecs", &Source::codecs)
      .def_readonly("sizes", &Source::sizes);
}

}  // namespace filmstrip::bindings
