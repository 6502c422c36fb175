// Both stages in 128-bit vectors. See Note [Targets].
#if defined(__x86_64__) || defined(__aarch64__)
#define FILMSTRIP_NARROW

#include "hevc/decode/lanes/parser.h"
#include "hevc/decode/vector/reconstruct.h"

namespace filmstrip::hevc::narrow {

const Stages kStages{make_lane_parser, reconstruct};

}  // namespace filmstrip::hevc::narrow
#endif
