#include "cuda/kernels.h"

#include <algorithm>
#include <array>

#include "cuda/kernels/blocks.h"
#include "warp/plan.h"

namespace filmstrip::cuda {
namespace {

using kernels::kBandRows, kernels::kBlockHeight, kernels::kBlockWidth;

struct Image {
  const char* target;  // such as sm_90, for machine code; or compute_60, for PTX
  const char* code;
};

// packaging/kernels.py writes these. Machine code comes first, oldest first, and then the PTX.
#ifdef FILMSTRIP_KERNEL_IMAGES
#include FILMSTRIP_KERNEL_IMAGES
#else
constexpr char kCompiler[] = "";
constexpr std::array<Image, 0> kImages{};
#endif

// Machine code runs on later GPUs of the same major version. For any other, the driver compiles the
// PTX, which it can if it is no older than our compiler. Choosing here, and not in a fatbin, means
// that an old driver is never shown code for GPUs that it has not heard of.
Owned<ModuleHandle> load_module(int compute_capability) {
  if (kImages.empty()) {
    throw DeviceError("filmstrip was built without its CUDA kernels", "", "NO_KERNELS");
  }
  const char* machine_code = nullptr;
  for (int number = compute_capability / 10 * 10; number <= compute_capability; ++number) {
    for (const Image& image : kImages) {
      if (image.target == "sm_" + std::to_string(number)) machine_code = image.code;
    }
  }
  ModuleHandle module = nullptr;
  Result result = machine_code ? driver().cuModuleLoadData(&module, machine_code) : kNoBinaryForGpu;
  if (result == kNoBinaryForGpu) result = driver().cuModuleLoadData(&module, kImages.back().code);
  check(result, "cuModuleLoadData");
  return {module, driver().cuModuleUnload};
}

FunctionHandle find(ModuleHandle module, const std::string& name) {
  FunctionHandle kernel = nullptr;
  FILMSTRIP_CU(cuModuleGetFunction, &kernel, module, name.c_str());
  return kernel;
}

std::vector<FunctionHandle> find_for_filters(ModuleHandle module, const char* prefix, int filters) {
  constexpr const char* kNames[kFilters] = {"nearest", "bilinear", "bicubic",
                                            "lanczos", "box",      "area"};
  std::vector<FunctionHandle> kernels;
  for (int i = 0; i < filters; ++i)
    kernels.push_back(find(module, prefix + std::string(kNames[i])));
  return kernels;
}

// Runs at least `width` x `height` threads for each of `count` items.
void launch(FunctionHandle kernel, int width, int height, size_t count, StreamHandle stream,
            void** arguments) {
  FILMSTRIP_CU(cuLaunchKernel, kernel, (width + kBlockWidth - 1) / kBlockWidth,
               (height + kBlockHeight - 1) / kBlockHeight, static_cast<unsigned>(count),
               kBlockWidth, kBlockHeight, 1, 0, stream, arguments, nullptr);
}

}  // namespace

std::string kernel_compiler() { return kCompiler; }

std::string kernel_architectures() {
  std::string targets;
  for (const Image& image : kImages)
    targets.append(targets.empty() ? "" : " ").append(image.target);
  return targets;
}

Kernels::Kernels(int compute_capability)
    : module_(load_module(compute_capability)),
      place_tiles_(find(module_.get(), "place_tiles")),
      copy_tiles_(find(module_.get(), "copy_tiles")),
      run_chains_(find(module_.get(), "run_chains")),
      mix_(find(module_.get(), "mix_samples")),
      aligned_(find_for_filters(module_.get(), "warp_aligned_", kFilters)),
      oblique_(find_for_filters(module_.get(), "warp_oblique_", kObliqueFilters)) {}

void Kernels::place_tiles(Surface surface, const Placement* placements, size_t count, int width,
                          int height, StreamHandle stream) const {
  void* arguments[] = {&surface, &placements};
  launch(place_tiles_, width / 2, height / 2, count, stream, arguments);
}

void Kernels::copy_tiles(const TileCopy* copies, size_t count, int width, int height,
                         StreamHandle stream) const {
  void* arguments[] = {&copies};
  launch(copy_tiles_, width / 4, height, count, stream, arguments);
}

void Kernels::warp(Span<Warp> warps, const Warp* sent, StreamHandle stream) const {
  int width = 0, height = 0;
  for (const Warp& warp : warps) {
    width = std::max(width, warp.output.width), height = std::max(height, warp.output.height);
  }
  const bool aligned = is_axis_aligned(warps[0]);
  const int rows = aligned ? (height + kBandRows - 1) / kBandRows : height;
  void* arguments[] = {&sent};
  launch((aligned ? aligned_ : oblique_)[static_cast<int>(warps[0].filter)], width, rows,
         warps.size(), stream, arguments);
}

void Kernels::run_chains(const steps::Chain* chains, int count, steps::Scratch scratch, int blocks,
                         StreamHandle stream) const {
  void* arguments[] = {&chains, &count, &scratch};
  FILMSTRIP_CU(cuLaunchKernel, run_chains_, blocks, 1, 1, kernels::kChainThreads, 1, 1, 0, stream,
               arguments, nullptr);
}

void Kernels::mix(steps::Mix mix, StreamHandle stream) const {
  void* arguments[] = {&mix};
  launch(mix_, mix.box.width(), mix.box.height(), 3, stream, arguments);
}

}  // namespace filmstrip::cuda
