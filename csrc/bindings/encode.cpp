// The encoder.
#include "base/crc32c.h"
#include "base/errors.h"
#include "bindings/bindings.h"
#include "hevc/encode/encoder.h"

namespace filmstrip::bindings {
namespace {

using namespace py::literals;
using hevc::Encoder;

// Unlike Array, it refuses numbers that a byte may not hold.
using Pixels = py::array_t<uint8_t, py::array::c_style>;

py::bytes as_bytes(ByteSpan bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

py::list encode_images(const Encoder& encoder, const std::vector<Pixels>& arrays,
                       const std::vector<bool>& transposed) {
  if (arrays.size() != transposed.size())
    throw ArgumentError("`transposed` must have an entry for each image");
  std::vector<Encoder::Input> images;
  for (size_t i = 0; i < arrays.size(); ++i) images.push_back({image_of(arrays[i]), transposed[i]});
  std::vector<std::vector<Bytes>> encoded;
  {
    const WithoutGil released;
    encoded = encoder.encode(images);
  }
  py::list results;
  for (std::vector<Bytes>& tiles : encoded) {
    Bytes data;
    py::array_t<uint32_t> lengths(tiles.size()), crcs(tiles.size());
    for (size_t i = 0; i < tiles.size(); ++i) {
      lengths.mutable_data()[i] = static_cast<uint32_t>(tiles[i].size());
      crcs.mutable_data()[i] = crc32c(tiles[i]);
      append(data, tiles[i]);
    }
    tiles.clear();
    results.append(py::make_tuple(as_bytes(data), lengths, crcs));
  }
  return results;
}

Pixels cut_image(const Encoder& encoder, const Pixels& array, bool transposed) {
  const Bytes pixels = encoder.cut({image_of(array), transposed});
  const py::ssize_t rows = encoder.tile_height() * 3 / 2, width = encoder.tile_width();
  return Pixels({static_cast<py::ssize_t>(pixels.size()) / (rows * width), rows, width},
                pixels.data());
}

py::tuple encode_tiles(const Encoder& encoder, const Pixels& tiles) {
  if (tiles.ndim() != 3 || tiles.shape(1) != encoder.tile_height() * 3 / 2 ||
      tiles.shape(2) != encoder.tile_width()) {
    throw ArgumentError("tiles must have the shape (count, 1.5 times the height, width)");
  }
  Pixels reconstruction({tiles.shape(0), tiles.shape(1), tiles.shape(2)});
  py::list units;
  const ByteSpan pixels(tiles.data(), tiles.size());
  for (const Bytes& unit : encoder.encode_tiles(pixels, reconstruction.mutable_data()))
    units.append(as_bytes(unit));
  return py::make_tuple(units, reconstruction);
}

}  // namespace

void bind_encoder(py::module_& module) {
  py::class_<Encoder>(module, "Encoder")
      .def(py::init([](int width, int height, int qp, const std::string& effort,
                       const std::string& kernel, int max_block_bits) {
             return Encoder(width, height, qp, effort, instruction_set(kernel), max_block_bits);
           }),
           "tile_width"_a, "tile_height"_a, "qp"_a, "effort"_a, "kernel"_a,
           "max_block_bits"_a = Encoder::kMaxBlockBits)
      .def_readonly_static("VERSION", &Encoder::kVersion)
      .def_property_readonly("parameter_sets",
                             [](const Encoder& self) { return as_bytes(self.parameter_sets()); })
      .def_property_readonly("filler", [](const Encoder& self) { return as_bytes(self.filler()); })
      .def("encode", encode_images, "images"_a, "transposed"_a)
      .def("cut", cut_image, "image"_a, "transposed"_a)
      .def("encode_tiles", encode_tiles, "tiles"_a);
}

}  // namespace filmstrip::bindings
