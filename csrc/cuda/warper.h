// Runs a job's warps and steps on the GPU.
#pragma once

#include "cuda/device.h"

namespace filmstrip::cuda {

std::unique_ptr<Warper> make_warper(std::shared_ptr<Device> device, StreamHandle stream);

}  // namespace filmstrip::cuda
