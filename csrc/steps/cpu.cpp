#include "steps/cpu.h"

#include <algorithm>

#include "steps/chains.h"
#include "steps/plain.h"

namespace filmstrip::steps {
namespace {

struct Alone {
  static constexpr int kSize = 1;
  static int rank() { return 0; }
  static void meet() {}
  static void count(uint32_t& number) { ++number; }
};

void run_reference(const Chain& chain, Scratch scratch) {
  note_run(Kernel::kSteps, InstructionSet::kReference);
  portable::Shared<Alone> shared;
  portable::run_chain(chain, scratch, shared);
}

auto* kernel_for(InstructionSet set) {
  switch (set) {
#ifdef __x86_64__
    case InstructionSet::kAvx512:
      return avx512::run;
    case InstructionSet::kAvx2:
      return avx2::run;
#endif
    case InstructionSet::kPortable:
      return portable::run;
    default:
      return run_reference;
  }
}

}  // namespace

CpuRunner::CpuRunner(InstructionSet set) : kernel_(kernel_for(set)) {}

void CpuRunner::place_input(Chain& chain) {
  chain.input.pixels = scratch(std::max(room_for(chain.input), scratch_room(chain))).memory;
}

void CpuRunner::run(const Chain& chain) { kernel_(chain, scratch(scratch_room(chain))); }

Scratch CpuRunner::scratch(size_t room) {
  if (room > room_ || !memory_) {
    memory_.reset(new uint8_t[2 * kCanvasSlack + 2 * room]);
    room_ = room;
  }
  // Between one and two slacks lies the start of a cache line.
  const size_t past_line = reinterpret_cast<uintptr_t>(memory_.get()) % kCanvasSlack;
  return {memory_.get() + 2 * kCanvasSlack - past_line, room_};
}

}  // namespace filmstrip::steps
