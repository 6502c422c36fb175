// MixUp and CutMix: within a box, each sample of a batch is blended with the one before it.
#pragma once

#include "warp/canvas.h"

namespace filmstrip::steps {

struct Mix {
  Canvas first;  // planes of bytes or of float32; the other samples follow it
  int samples;
  Box<int> box;
  float share;  // of the sample before. Bytes take only 1

  template <typename Value>
  FILMSTRIP_SHARED Value blend(Value own, Value before) const {
    return share == 1 ? before : static_cast<Value>(own + share * (before - own));
  }
};

#ifndef __CUDACC__
// In place, on the CPU.
void mix(const Mix& mix);
#endif

}  // namespace filmstrip::steps
