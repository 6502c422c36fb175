// Checksums, tile formats, the splice and tile sources.
#include "base/crc32c.h"
#include "bindings/source.h"
#include "hevc/splice.h"

namespace filmstrip::bindings {
namespace {

using namespace py::literals;

// The bytes of any contiguous buffer.
class Borrowed {
 public:
  explicit Borrowed(const py::handle& object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_SIMPLE)) throw py::error_already_set();
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }

  ByteSpan span() const {
    return {static_cast<uint8_t*>(view_.buf), static_cast<size_t>(view_.len)};
  }
  Bytes copy() const { return {span().begin(), span().end()}; }

 private:
  Py_buffer view_;
};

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

  module.def(
      "retry_delay",
      [](int error, int retries) {
        const auto delay = retry_delay(error, retries);
        return delay ? std::optional(delay->count()) : std::nullopt;
      },
      "error"_a, "retries"_a);

  py::class_<hevc::TileFormat, std::shared_ptr<hevc::TileFormat>>(module, "TileFormat")
      .def(py::init([](const py::bytes& parameter_sets, const py::bytes& filler) {
             return hevc::TileFormat(Borrowed(parameter_sets).copy(), Borrowed(filler).copy());
           }),
           "parameter_sets"_a, "filler"_a)
      .def("splice", splice, "tiles"_a, "rows"_a);

  py::class_<Source>(module, "TileSource")
      .def(py::init<py::object, std::shared_ptr<hevc::TileFormat>, Array<uint64_t>, Array<int32_t>,
                    Array<bool>, Array<uint32_t>, Array<uint32_t>>(),
           "file"_a, "format"_a, "offsets"_a, "sizes"_a, "transposed"_a, "lengths"_a, "crcs"_a)
      .def_readonly("sizes", &Source::sizes);
}

}  // namespace filmstrip::bindings
