// The steps in vectors of four, which every processor has.
#include "steps/vector/kernel.h"
