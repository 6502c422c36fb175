#include "hevc/decode/stages.h"

namespace filmstrip::hevc {
namespace {

template <void kParse(ParsedTile&)>
std::unique_ptr<Parser> make_serial_parser() {
  return std::make_unique<SerialParser<kParse>>();
}

}  // namespace

Stages stages_for(InstructionSet set) {
  switch (set) {
#ifdef __x86_64__
    case InstructionSet::kAvx512:
      return avx512::kStages;
    case InstructionSet::kAvx2:
      return avx2::kStages;
#endif
    case InstructionSet::kPortable:
#if defined(__x86_64__)
      if (instruction_set_names()[0] != "portable") return narrow::kStages;
#elif defined(__aarch64__)
      return narrow::kStages;
#endif
      return {make_serial_parser<portable::parse>, reference::reconstruct};
    default:
      return {make_serial_parser<reference::parse>, reference::reconstruct};
  }
}

}  // namespace filmstrip::hevc
