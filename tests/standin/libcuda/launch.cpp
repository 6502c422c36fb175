// Modules and launches. The real kernel source is compiled for the host and run over the grid,
// after every pointer that it will follow has been checked and turned into the host's.
#include <dlfcn.h>
#include <elf.h>

#include <cstring>

#include "libcuda/block.h"
#include "libcuda/entry.h"
#include "libcuda/memory.h"
#include "libcuda/stream.h"
// After block.h, which lets a C++ compiler read it.
#include "cuda/kernels/kernels.cu"

namespace standin {
namespace {

struct Module {
  int device;
  std::string_view image;
  std::vector<std::string> kernels;
};
auto& modules = *new Table<Module>("module");

// A function's handle is its module's, plus its place among the module's kernels.
constexpr Handle kKernelMask = 15;

struct Launch {
  int device;
  Dim3 grid, block;

  template <typename T>
  T* on_host(T* pointer, size_t bytes, size_t alignment) const {
    const auto address = reinterpret_cast<Address>(pointer);
    require(address % alignment == 0, "uses a misaligned address");
    return reinterpret_cast<T*>(resolve(device, address, bytes));
  }

  // An array with one item for each blockIdx.z.
  template <typename T>
  std::vector<T> items(const T* array) const {
    const T* first = on_host(array, grid.z * sizeof(T), alignof(T));
    return {first, first + grid.z};
  }

  void move_to_host(filmstrip::Picture& picture) const {
    if (picture.region.empty()) return;
    const size_t bytes = picture.bytes() + 2 * kPictureSlack;
    picture.pixels = on_host(picture.pixels - kPictureSlack, bytes, 2) + kPictureSlack;
  }

  void move_to_host(Canvas& canvas, size_t count = 1) const {
    canvas.pixels = on_host(canvas.pixels, count * canvas.bytes(), element_bytes(canvas.element));
  }

  void run(const std::function<void()>& thread) const {
    blockDim = block;
    gridDim = grid;
    for (blockIdx.z = 0; blockIdx.z < grid.z; ++blockIdx.z)
      for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) run_block(thread);
  }
};

void run_place_tiles(const Launch& launch, Surface surface, const Placement* array) {
  const size_t luma_bytes = launch.grid.z * surface.tile_height * surface.pitch;
  surface.luma = launch.on_host(surface.luma, luma_bytes, 1);
  surface.chroma = launch.on_host(surface.chroma, luma_bytes / 2, 1);
  std::vector<Placement> placements = launch.items(array);
  for (Placement& placement : placements) {
    if (placement.box.empty()) continue;
    launch.move_to_host(placement.picture);
    require(placement.picture.region.holds(placement.box), "writes outside a picture");
  }
  launch.run([&] { place_tiles(surface, placements.data()); });
}

void run_copy_tiles(const Launch& launch, const TileCopy* array) {
  std::vector<TileCopy> copies = launch.items(array);
  for (auto& [from, to] : copies) {
    require(from.rgb && to.rgb && to.region.holds(from.region), "writes outside a picture");
    from.pixels = launch.on_host(from.pixels, from.bytes(), 4);
    to.pixels = launch.on_host(to.pixels, to.bytes(), 4);
    if (setting("wrong_copy")) from.pixels[0] ^= 1;
  }
  launch.run([&] { copy_tiles(copies.data()); });
}

void run_warps(const Launch& launch, void (*kernel)(const Warp*), const Warp* array) {
  std::vector<Warp> warps = launch.items(array);
  for (Warp& warp : warps) {
    launch.move_to_host(warp.picture);
    launch.move_to_host(warp.output);
    if (setting("wrong_warp")) std::swap(warp.colour[0], warp.colour[2]);
  }
  launch.run([&] { kernel(warps.data()); });
}

void run_steps(const Launch& launch, const steps::Chain* array, int count, steps::Scratch scratch) {
  const steps::Chain* first = launch.on_host(array, count * sizeof *array, alignof(steps::Chain));
  std::vector<steps::Chain> chains(first, first + count);
  for (steps::Chain& chain : chains) {
    const size_t bytes = Address(chain.end) - Address(chain.first);
    chain.first = launch.on_host(chain.first, bytes, alignof(steps::Step));
    chain.end = reinterpret_cast<const steps::Step*>(Address(chain.first) + bytes);
    const size_t slack = steps::kCanvasSlack;
    launch.on_host(static_cast<uint8_t*>(chain.input.pixels) - slack,
                   chain.input.bytes() + 2 * slack, 1);
    launch.move_to_host(chain.input);
    launch.move_to_host(chain.output);
    for (steps::Pass pass(chain, scratch); pass.end != chain.end; pass.advance()) {
      require(filmstrip::steps::room_for(pass.output) <= scratch.room,
              "has too little scratch memory");
    }
    if (setting("wrong_steps")) chain.output.channels_last ^= true;
  }
  if (scratch.room)
    scratch.memory = launch.on_host(scratch.memory, 2 * scratch.room * launch.grid.x, 4);
  launch.run([&] { run_chains(chains.data(), count, scratch); });
}

void run_mix(const Launch& launch, steps::Mix mix) {
  launch.move_to_host(mix.first, mix.samples);
  if (setting("wrong_mix")) mix.share /= 2;
  launch.run([&] { mix_samples(mix); });
}

// Machine code must be for this GPU's family. CUDA 12.8 brought a new version of its format, for
// Blackwell, and CUDA 13 uses that for every GPU.
std::string_view check_machine_code(const Elf64_Ehdr& header) {
  const bool is_new = header.e_ident[EI_ABIVERSION] >= 8;
  const int target = header.e_flags >> 8 * is_new & 0xff, gpu = setting("compute_capability");
  const int oldest_driver = !is_new ? 12000 : target >= 100 ? 12080 : 13000;
  if (setting("driver_version") < oldest_driver) throw Refusal{kInvalidImage};
  if (target / 10 != gpu / 10 || target > gpu) throw Refusal{kNoBinaryForGpu};
  tally("loaded.sm_" + std::to_string(target));
  return {reinterpret_cast<const char*>(&header), header.e_shoff};
}

std::string_view check_ptx(const char* text) {
  int major = 0, minor = 0, target = 0;
  const char* release = strstr(text, "release ");
  const char* directive = strstr(text, ".target sm_");
  if (!release || !directive) throw Refusal{kInvalidImage};
  sscanf(release, "release %d.%d", &major, &minor);
  sscanf(directive, ".target sm_%d", &target);
  if (setting("driver_version") < 1000 * major + 10 * minor) throw Refusal{kUnsupportedPtx};
  if (setting("compute_capability") < target) throw Refusal{kNoBinaryForGpu};
  tally("loaded.ptx");
  return text;
}

void module_load(Handle* module, const char* image) {
  const int device = current_device();
  require(reinterpret_cast<Address>(image) % 8 == 0, "is given a misaligned image");
  const std::string_view code =
      strncmp(image, ELFMAG, SELFMAG) == 0
          ? check_machine_code(*reinterpret_cast<const Elf64_Ehdr*>(image))
          : check_ptx(image);
  *module = modules.add(std::make_shared<Module>(Module{device, code, {}}));
}

void module_unload(Handle module) {
  modules.remove(module);
  tally("context_synchronizations");
}

void module_function(Handle* function, Handle handle, const char* name) {
  const auto module = modules.get(handle);
  if (module->image.find(name) == std::string_view::npos) throw Refusal{kNotFound};
  *function = handle + module->kernels.size();
  module->kernels.push_back(name);
}

template <typename T>
T parameter(void** parameters, int index) {
  return *static_cast<const T*>(parameters[index]);
}

void launch_kernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Handle stream_handle, void** parameters, void** extra) {
  const std::string name = modules.get(function & ~kKernelMask)->kernels.at(function & kKernelMask);
  // A transform that is called on a tensor runs on its caller's stream, which may be the null one.
  const bool serves_tensors = name == "run_chains" || name == "mix_samples";
  const auto stream = serves_tensors ? any_stream(stream_handle) : work_stream(stream_handle);
  const uint64_t threads = uint64_t{block_x} * block_y * block_z;
  require(grid_x && grid_y && grid_z && threads, "has an empty grid or block");
  require(grid_x < 1u << 31 && grid_y < 1u << 16 && grid_z < 1u << 16, "has too large a grid");
  require(threads <= 1024 && block_z <= 64, "has too large a block");
  require(parameters && !extra && !shared_bytes, "passes what the kernels do not take");

  tally("launched." + name);
  const Launch launch{stream->device, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}};
  if (name == "place_tiles") {
    const auto surface = parameter<Surface>(parameters, 0);
    const auto placements = parameter<const Placement*>(parameters, 1);
    stream->enqueue("place_tiles", [=] { run_place_tiles(launch, surface, placements); });
  } else if (name == "copy_tiles") {
    const auto copies = parameter<const TileCopy*>(parameters, 0);
    stream->enqueue("copy_tiles", [=] { run_copy_tiles(launch, copies); });
  } else if (name == "run_chains") {
    const auto chains = parameter<const steps::Chain*>(parameters, 0);
    const auto count = parameter<int>(parameters, 1);
    const auto scratch = parameter<steps::Scratch>(parameters, 2);
    stream->enqueue("run_chains", [=] { run_steps(launch, chains, count, scratch); });
  } else if (name == "mix_samples") {
    const auto mix = parameter<steps::Mix>(parameters, 0);
    stream->enqueue("mix_samples", [=] { run_mix(launch, mix); });
  } else {
    const auto warps = parameter<const Warp*>(parameters, 0);
    static void* const self = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    const auto kernel = reinterpret_cast<void (*)(const Warp*)>(dlsym(self, name.c_str()));
    require(kernel, "launches a kernel that is not in the source");
    stream->enqueue("a warp", [=] { run_warps(launch, kernel, warps); });
  }
}

}  // namespace

STANDIN_CALL(cuModuleLoadData, module_load);
STANDIN_RELEASE(cuModuleUnload, module_unload);
STANDIN_CALL(cuModuleGetFunction, module_function);
STANDIN_CALL(cuLaunchKernel, launch_kernel);

}  // namespace standin
