// The GPU. Streams come and go as integers.
#include <map>
#include <mutex>

#include "bindings/source.h"
#include "cuda/cuda_backend.h"

namespace filmstrip::bindings {
namespace {

using namespace py::literals;

cuda::StreamHandle stream_at(uintptr_t address) {
  return reinterpret_cast<cuda::StreamHandle>(address);
}

// All loaders on a GPU share its kernels and streams, which go with the last of them.
std::shared_ptr<cuda::Device> open_device(int ordinal) {
  static auto& mutex = *new std::mutex;
  static auto& devices = *new std::map<int, std::weak_ptr<cuda::Device>>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<cuda::Device> device = devices[ordinal].lock();
  if (!device) devices[ordinal] = device = make_process_local<cuda::Device>(ordinal);
  return device;
}

}  // namespace

void bind_cuda(py::module_& module) {
  module.def("kernel_architectures", cuda::kernel_architectures);
  module.def("kernel_compiler", cuda::kernel_compiler);
  module.def("driver_version", cuda::driver_version);
  module.def("device_facts", cuda::device_facts, "ordinal"_a, py::call_guard<WithoutGil>());
  module.def("relax_capture_mode", cuda::relax_capture_mode);

  py::class_<cuda::DeviceFacts>(module, "DeviceFacts")
      .def_readonly("name", &cuda::DeviceFacts::name)
      .def_readonly("compute_capability", &cuda::DeviceFacts::compute_capability);

  py::class_<cuda::DecodeCaps>(module, "DecodeCaps")
      .def_readonly("engines", &cuda::DecodeCaps::engines)
      .def_readonly("max_rows", &cuda::DecodeCaps::max_height);

  py::class_<cuda::Device, std::shared_ptr<cuda::Device>>(module, "Device")
      .def("nvdec_caps", cuda::nvdec_caps, py::call_guard<WithoutGil>())
      .def(
          "nvdec_surfaces",
          [](const cuda::Device& device, const Source& source, int strip_rows) {
            return cuda::nvdec_surfaces(device, source.tiles.format(), strip_rows);
          },
          "source"_a, "strip_rows"_a, py::call_guard<WithoutGil>());
  module.def("open_device", open_device, "ordinal"_a, py::call_guard<WithoutGil>());

  module.def(
      "cuda_backend",
      [](std::shared_ptr<cuda::Device> device, uintptr_t stream, int nvdec_decoders,
         int cpu_decoders, const std::string& kernel, int strip_rows, bool poll, bool intra_only,
         int lossless_decoders) {
        return cuda::cuda_backend(std::move(device), stream_at(stream), nvdec_decoders,
                                  cpu_decoders, lossless_decoders, instruction_set(kernel),
                                  {strip_rows, poll, intra_only});
      },
      "device"_a, "stream"_a, "nvdec_decoders"_a, "cpu_decoders"_a, "kernel"_a, "strip_rows"_a,
      "poll"_a = true, "intra_only"_a = false, "lossless_decoders"_a = 1);
}

}  // namespace filmstrip::bindings
