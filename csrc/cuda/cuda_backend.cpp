#include "cuda/cuda_backend.h"

#include "cuda/uploading.h"
#include "cuda/warper.h"

namespace filmstrip::cuda {

Backend cuda_backend(std::shared_ptr<Device> device, StreamHandle stream, int nvdec_decoders,
                     int cpu_decoders, InstructionSet set, const NvdecOptions& options) {
  if (nvdec_decoders < 0 || cpu_decoders < 0 || nvdec_decoders + cpu_decoders == 0) {
    throw ArgumentError("a pipeline needs at least one decoder");
  }
  const Backend::Role hardware{[device, options](const auto& formats) {
                                 return make_nvdec_decoder(*device, formats, options);
                               },
                               nullptr, kHardware};
  const Backend::Role software{
      [device, set](const auto& formats) { return make_uploading_decoder(*device, formats, set); },
      nullptr};

  Backend backend;
  backend.allocate = [device](size_t bytes) { return allocate(device, bytes); };
  backend.roles.assign(nvdec_decoders, hardware);
  backend.roles.insert(backend.roles.end(), cpu_decoders, software);
  backend.roles.push_back({nullptr, [device, stream] { return make_warper(device, stream); }});
  backend.warps_whole_jobs = true;
  return backend;
}

}  // namespace filmstrip::cuda
