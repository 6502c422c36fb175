// Sources of bytes, and reads from them.
#include <cstring>
#include <system_error>

#include "bindings/bindings.h"
#include "io/byte_source.h"
#include "io/system.h"

namespace filmstrip::bindings {
namespace {

using namespace py::literals;

bool read_into(const ByteSource& source, uint64_t offset, const py::buffer& buffer) {
  const Borrowed to(buffer, PyBUF_WRITABLE);
  const WithoutGil released;
  const ReadResult result = source.read(offset, to.data(), to.span().size());
  if (result.error) throw std::system_error(result.error, std::generic_category());
  return !result.past_the_end;
}

using Extent = std::tuple<std::shared_ptr<ByteSource>, uint64_t, size_t>;

// A crop reads little of an image that is this large.
constexpr size_t kWorthMapping = 256 << 10;

// The GIL is given up once for them all. Each time, a busy training loop may keep it for 5 ms.
std::vector<std::shared_ptr<Piece>> read_pieces(const std::vector<Extent>& extents) {
  const WithoutGil released;
  std::vector<std::shared_ptr<Piece>> pieces;
  for (const auto& [source, offset, length] : extents) {
    if (auto mapped = length >= kWorthMapping ? source->map(offset, length) : nullptr) {
      pieces.push_back(std::move(mapped));
      continue;
    }
    Bytes bytes(length);
    const ReadResult result = source->read(offset, bytes.data(), length);
    if (result.error && result.error != ENOENT) break;  // each further error could take seconds
    const bool whole = !result.error && !result.past_the_end;
    pieces.push_back(whole ? std::make_shared<Piece>(std::move(bytes)) : nullptr);
  }
  pieces.resize(extents.size());
  return pieces;
}

// Python's own `stat` takes twice as long, which a million files make felt.
py::bytes sizes_and_times(int folder, std::string names) {
  std::vector<int64_t> numbers;
  {
    const WithoutGil released;
    for (const char* name = names.c_str(); name < names.c_str() + names.size();
         name += std::strlen(name) + 1) {
      struct stat facts{};
      fstatat(folder, name, &facts, 0);  // a file that cannot be reached keeps its zeros
      const timespec written = os::time_of_change(facts), changed = os::time_of_any_change(facts);
      numbers.insert(numbers.end(), {facts.st_size, written.tv_sec, written.tv_nsec, changed.tv_sec,
                                     changed.tv_nsec});
    }
  }
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)};
}

}  // namespace

void bind_io(py::module_& module) {
  py::class_<ByteSource, std::shared_ptr<ByteSource>>(module, "ByteSource")
      .def("read_into", read_into, "offset"_a, "buffer"_a);
  py::class_<FileSource, ByteSource, std::shared_ptr<FileSource>>(module, "FileSource")
      .def(py::init<int>(), "descriptor"_a);
  py::class_<PathSource, ByteSource, std::shared_ptr<PathSource>>(module, "PathSource")
      .def(py::init<std::string, std::optional<PathSource::Identity>>(), "path"_a,
           "identity"_a = py::none());
  py::class_<Piece, ByteSource, std::shared_ptr<Piece>>(module, "Piece")
      .def(py::init([](const py::buffer& data) { return Piece(Borrowed(data).copy()); }), "data"_a)
      .def("__bytes__", [](const Piece& piece) {
        return py::bytes(reinterpret_cast<const char*>(piece.bytes().data()), piece.bytes().size());
      });
  module.def("read_pieces", read_pieces, "extents"_a);
  module.def("sizes_and_times", sizes_and_times, "folder"_a, "names"_a);
}

}  // namespace filmstrip::bindings
