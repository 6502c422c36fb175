#include "warp/cpu.h"

#include <utility>

#include "base/errors.h"
#include "warp/avx2.h"
#include "warp/plan.h"

namespace filmstrip {
namespace {

void warp_reference(const Warp& warp) {
  for (int y = 0; y < warp.height; ++y) {
    for (int x = 0; x < warp.width; ++x) warp_pixel(warp, x, y);
  }
}

#ifdef __x86_64__
void warp_avx2(const Warp& warp) {
  if (is_axis_aligned(warp)) return avx2::warp_aligned(warp);
  // Gathers take 32-bit offsets. The test is on the image, so that the region cannot change a bit.
  const bool in_reach = int64_t{warp.picture.width} * warp.picture.height < 1 << 30;
  return in_reach ? avx2::warp_oblique(warp) : warp_reference(warp);
}
#endif

std::vector<std::pair<std::string, CpuKernel>> available_kernels() {
  std::vector<std::pair<std::string, CpuKernel>> kernels;
#ifdef __x86_64__
  // Every processor with these two also has F16C.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    kernels.emplace_back("avx2", warp_avx2);
  }
#endif
  kernels.emplace_back("reference", warp_reference);
  return kernels;
}

}  // namespace

std::vector<std::string> cpu_kernel_names() {
  std::vector<std::string> names;
  for (const auto& [name, kernel] : available_kernels()) names.push_back(name);
  return names;
}

CpuKernel cpu_kernel(const std::string& name) {
  std::string names;
  for (const auto& [known, kernel] : available_kernels()) {
    if (known == name) return kernel;
    names += (names.empty() ? "" : ", ") + known;
  }
  throw ArgumentError("this processor has no warp kernel '" + name + "', only: " + names);
}

}  // namespace filmstrip
