// The lossless decoder in vectors of 16 bytes, which every processor has.
#include "lossless/vector/decode.h"
