// The steps in AVX2.
#ifdef __x86_64__
#define FILMSTRIP_AVX2
#include "steps/vector/kernel.h"
#endif
