// The backend that keeps pictures on a GPU and warps them there. See Note [Stream order].
#pragma once

#include "base/instruction_set.h"
#include "cuda/nvdec.h"

namespace filmstrip::cuda {

// Strips are shared among `nvdec_decoders` hardware decoders and `cpu_decoders` threads. Those
// threads also take lossless tiles, as do `lossless_decoders` more, which take nothing else.
// Warps are queued on `stream`, which must outlive the pipeline.
Backend cuda_backend(std::shared_ptr<Device> device, StreamHandle stream, int nvdec_decoders,
                     int cpu_decoders, int lossless_decoders, InstructionSet set,
                     const NvdecOptions& options);

}  // namespace filmstrip::cuda
