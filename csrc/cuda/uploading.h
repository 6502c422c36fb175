// Decodes on the CPU, for a picture store that is on the GPU.
#pragma once

#include "base/instruction_set.h"
#include "cuda/device.h"

namespace filmstrip::cuda {

std::unique_ptr<Decoder> make_uploading_decoder(const Device& device, const Formats& formats,
                                                InstructionSet set);

std::unique_ptr<Decoder> make_lossless_uploader(const Device& device, const Formats& formats,
                                                InstructionSet set);

}  // namespace filmstrip::cuda
