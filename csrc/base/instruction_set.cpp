#include "base/instruction_set.h"

#include <atomic>

#include "base/errors.h"

namespace filmstrip {
namespace {

constexpr const char* kSetNames[] = {"avx512", "avx2", "portable", "reference"};
constexpr const char* kKernelNames[] = {"parse", "reconstruct", "warp", "steps", "encode"};
constexpr int kSets = std::size(kSetNames);

std::atomic<bool> has_run[std::size(kKernelNames)][kSets];

// A processor can also run all that come after. The features are those of simd/target.h.
int fastest() {
  InstructionSet set = InstructionSet::kPortable;
#ifdef __x86_64__
  // Every processor with these also has F16C, LZCNT, MOVBE and POPCNT.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    const bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    set = wide ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
  }
#endif
  return static_cast<int>(set);
}

}  // namespace

std::vector<std::string> instruction_set_names() {
  return {kSetNames + fastest(), kSetNames + kSets};
}

InstructionSet instruction_set(const std::string& name) {
  std::string names;
  for (int set = fastest(); set < kSets; ++set) {
    if (name == kSetNames[set]) return static_cast<InstructionSet>(set);
    names += (names.empty() ? "" : ", ") + std::string(kSetNames[set]);
  }
  throw ArgumentError("this processor has no CPU kernel '" + name + "', only: " + names);
}

void note_run(Kernel kernel, InstructionSet set) {
  // Writing it each time would pass its cache line from thread to thread.
  std::atomic<bool>& flag = has_run[static_cast<int>(kernel)][static_cast<int>(set)];
  if (!flag.load(std::memory_order_relaxed)) flag = true;
}

std::set<std::pair<std::string, std::string>> take_kernels_run() {
  std::set<std::pair<std::string, std::string>> names;
  for (size_t kernel = 0; kernel < std::size(kKernelNames); ++kernel) {
    for (int set = 0; set < kSets; ++set) {
      if (has_run[kernel][set].exchange(false)) names.emplace(kKernelNames[kernel], kSetNames[set]);
    }
  }
  return names;
}

}  // namespace filmstrip
