// The encoder in 128-bit vectors. See Note [Targets].
#include "hevc/encode/lanes.h"

namespace filmstrip::hevc::portable {

const EncoderForm kEncoderForm{kWords, LaneCoder::make, ColourConverter::convert};

}  // namespace filmstrip::hevc::portable
