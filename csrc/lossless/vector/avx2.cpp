// The lossless decoder in AVX2.
#ifdef __x86_64__
#define FILMSTRIP_AVX2
#include "lossless/vector/decode.h"
#endif
