// The lossless decoder in AVX-512.
#ifdef __x86_64__
#define FILMSTRIP_AVX512
#include "lossless/vector/decode.h"
#endif
