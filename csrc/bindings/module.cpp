// The module `filmstrip._core`. python/filmstrip/_core.pyi describes it.
#include <system_error>

#include "bindings/bindings.h"
#include "pipeline/job.h"

namespace filmstrip::bindings {
namespace {

py::object python_error(const char* name) {
  return py::module_::import("filmstrip._errors").attr(name);
}

void set_sample_error(const char* name, const char* what, size_t sample) {
  const py::object type = python_error(name);
  const py::object value = type(what);
  value.attr("sample") = sample;
  py::set_error(type, value);
}

void translate(std::exception_ptr exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const SampleError& error) {
    set_sample_error("ArgumentError", error.what(), error.sample);
  } catch (const ReadError& error) {
    set_sample_error("ArchiveError", error.what(), error.sample);
  } catch (const ArgumentError& error) {
    py::set_error(python_error("ArgumentError"), error.what());
  } catch (const DeviceError& error) {
    const py::object type = python_error("DeviceError");
    using namespace py::literals;
    py::set_error(type, type(error.what(), "call"_a = error.call, "code"_a = error.code));
  } catch (const FormatError& error) {
    py::set_error(PyExc_ValueError, error.what());  // the reader adds the archive's name
  } catch (const std::system_error& error) {
    py::set_error(PyExc_OSError, py::make_tuple(error.code().value(), error.what()));
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator(translate);
  bind_io(module);
  bind_tiles(module);
  bind_encoder(module);
  bind_kernels(module);
  bind_pipeline(module);
  bind_cuda(module);
  bind_steps(module);
}

}  // namespace filmstrip::bindings
