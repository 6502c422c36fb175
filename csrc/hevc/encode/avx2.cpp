// The encoder in AVX2. See Note [Targets].
#ifdef __x86_64__
#define FILMSTRIP_AVX2

#include "hevc/encode/lanes.h"

namespace filmstrip::hevc::avx2 {

const EncoderForm kEncoderForm{kWords, LaneCoder::make, ColourConverter::convert};

}  // namespace filmstrip::hevc::avx2
#endif
