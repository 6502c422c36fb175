// Runs chains on the CPU, with a kernel that is chosen at run time.
#pragma once

#include <memory>

#include "base/instruction_set.h"
#include "steps/step.h"

namespace filmstrip::steps {

// It keeps its scratch memory from chain to chain, so each thread has one.
class CpuRunner {
 public:
  explicit CpuRunner(InstructionSet set);

  // Gives a chain's input a place, which lasts until `run` returns.
  void place_input(Chain& chain);
  void run(const Chain& chain);

 private:
  Scratch scratch(size_t room);

  void (*kernel_)(const Chain&, Scratch);
  std::unique_ptr<uint8_t[]> memory_;
  size_t room_ = 0;
};

namespace portable {
void run(const Chain& chain, Scratch scratch);
}
namespace avx2 {
void run(const Chain& chain, Scratch scratch);
}
namespace avx512 {
void run(const Chain& chain, Scratch scratch);
}

}  // namespace filmstrip::steps
