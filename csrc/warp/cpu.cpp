#include "warp/cpu.h"

namespace filmstrip {

void warp::reference::run(const Warp& warp) {
  note_run(Kernel::kWarp, InstructionSet::kReference);
  for (int y = 0; y < warp.output.height; ++y) {
    for (int x = 0; x < warp.output.width; ++x) warp_pixel(warp, x, y);
  }
}

CpuKernel warp_kernel(InstructionSet set) {
  switch (set) {
#ifdef __x86_64__
    case InstructionSet::kAvx512:
      return warp::avx512::run;
    case InstructionSet::kAvx2:
      return warp::avx2::run;
#endif
    case InstructionSet::kPortable:
      return warp::portable::run;
    default:
      return warp::reference::run;
  }
}

}  // namespace filmstrip
