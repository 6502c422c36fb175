// What the parts of the Python module share. Only this folder knows Python.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <unistd.h>

#include <memory>

#include "base/errors.h"
#include "base/span.h"
#include "image/image.h"
#include "warp/canvas.h"

namespace filmstrip::bindings {

namespace py = pybind11;

void bind_io(py::module_& module);
void bind_tiles(py::module_& module);
void bind_encoder(py::module_& module);
void bind_kernels(py::module_& module);
void bind_pipeline(py::module_& module);
void bind_cuda(py::module_& module);
void bind_steps(py::module_& module);

template <typename T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <typename T>
Span<T> span_of(const Array<T>& array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

// Of a C-contiguous array of bytes.
inline Image image_of(const py::array& array) {
  constexpr py::ssize_t kLongestSide = 1 << 30;
  if (array.ndim() != 3 || array.size() == 0 || array.shape(2) < 3 || array.shape(2) > 4 ||
      std::max(array.shape(0), array.shape(1)) > kLongestSide) {
    throw ArgumentError("an image must have the shape (height, width, 3 or 4), not " +
                        std::string(py::str(array.attr("shape"))));
  }
  const auto side = [&](int axis) { return static_cast<int>(array.shape(axis)); };
  return {static_cast<const uint8_t*>(array.data()), side(1), side(0), side(2)};
}

// The bytes of any contiguous buffer.
class Borrowed {
 public:
  explicit Borrowed(const py::handle& object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags)) throw py::error_already_set();
  }
  Borrowed(const Borrowed&) = delete;
  ~Borrowed() { PyBuffer_Release(&view_); }

  uint8_t* data() const { return static_cast<uint8_t*>(view_.buf); }
  ByteSpan span() const { return {data(), static_cast<size_t>(view_.len)}; }
  Bytes copy() const { return {span().begin(), span().end()}; }

 private:
  Py_buffer view_;
};

// From (width, height, element, channels_last, address), which start at `first` in the tuple.
inline Canvas canvas_of(const py::tuple& fields, size_t first = 0) {
  return {static_cast<Element>(fields[first + 2].cast<uint8_t>()),
          fields[first + 3].cast<bool>(),
          false,
          fields[first].cast<int>(),
          fields[first + 1].cast<int>(),
          reinterpret_cast<void*>(fields[first + 4].cast<uintptr_t>())};
}

// Releases the GIL. When the interpreter is exiting, Python ends a daemon thread that asks for the
// GIL by unwinding it, which would abort the process in a destructor; so the thread is parked.
class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  ~WithoutGil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      for (;;) pause();
    }
  }

 private:
  PyThreadState* state_;
};

// Owns something that has threads or driver handles. Those do not survive a fork, so a child
// process leaks it instead of destroying it.
template <typename T, typename... Arguments>
std::shared_ptr<T> make_process_local(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [owner = getpid()](T* object) {
            if (getpid() == owner) delete object;
          }};
}

}  // namespace filmstrip::bindings
