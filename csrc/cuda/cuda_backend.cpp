#include "cuda/cuda_backend.h"

#include <algorithm>

#include "cuda/uploading.h"
#include "cuda/warper.h"

namespace filmstrip::cuda {

Backend cuda_backend(std::shared_ptr<Device> device, StreamHandle stream, int nvdec_decoders,
                     int cpu_decoders, int lossless_decoders, InstructionSet set,
                     const NvdecOptions& options) {
  if (std::min({nvdec_decoders, cpu_decoders, lossless_decoders}) < 0 ||
      nvdec_decoders + cpu_decoders == 0) {
    throw ArgumentError("a pipeline needs at least one decoder");
  }
  Backend::Role hardware, lossless, warper;
  hardware.kind = kHardware;
  hardware.decoders[kH265] = [device, options](const Formats& formats) {
    return make_nvdec_decoder(*device, formats, options);
  };
  lossless.decoders[kLossless] = [device, set](const Formats& formats) {
    return make_lossless_uploader(*device, formats, set);
  };
  Backend::Role software = lossless;
  software.decoders[kH265] = [device, set](const Formats& formats) {
    return make_uploading_decoder(*device, formats, set);
  };
  warper.warper = [device, stream] { return make_warper(device, stream); };

  Backend backend;
  backend.allocate = [device](size_t bytes) { return allocate(device, bytes); };
  backend.roles.assign(nvdec_decoders, hardware);
  backend.roles.insert(backend.roles.end(), cpu_decoders, software);
  backend.roles.insert(backend.roles.end(), lossless_decoders, lossless);
  backend.roles.push_back(warper);
  backend.warps_whole_jobs = true;
  return backend;
}

}  // namespace filmstrip::cuda
