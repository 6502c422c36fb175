// The steps in AVX-512.
#ifdef __x86_64__
#define FILMSTRIP_AVX512
#include "steps/vector/kernel.h"
#endif
