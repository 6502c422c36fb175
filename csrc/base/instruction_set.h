// The forms that the CPU's kernels come in, of which one is chosen at run time.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

namespace filmstrip {

// kReference is the plain code that the others are tested against. kPortable has vectors of 128
// bits: see Note [Targets].
enum class InstructionSet { kAvx512, kAvx2, kPortable, kReference };

// Those that this processor can run, fastest first.
std::vector<std::string> instruction_set_names();

// Throws ArgumentError unless `name` is one of those.
InstructionSet instruction_set(const std::string& name);

// Each form of a kernel says when it runs. Forms give the same pixels, so nothing else could show
// which was chosen.
enum class Kernel { kParse, kReconstruct, kWarp, kSteps, kEncode };
void note_run(Kernel kernel, InstructionSet set);

// The names of the kernels and forms that have run, on any thread, since the last call.
std::set<std::pair<std::string, std::string>> take_kernels_run();

}  // namespace filmstrip
