// The encoder in AVX-512. See Note [Targets].
#ifdef __x86_64__
#define FILMSTRIP_AVX512

#include "hevc/encode/lanes.h"

namespace filmstrip::hevc::avx512 {

const EncoderForm kEncoderForm{kWords, LaneCoder::make, ColourConverter::convert};

}  // namespace filmstrip::hevc::avx512
#endif
