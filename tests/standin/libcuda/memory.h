// Memory as the device sees it.
//
// A device address is not a host address: the host faults if it reads one, as it would on a GPU.
// Queued work finds its bytes through `resolve` when it runs, which checks bounds and lifetime.
// Addresses are never reused, so work that outlives its memory is always noticed.
#pragma once

#include "libcuda/state.h"

namespace standin {

constexpr uint8_t kPoison = 0xa5;

enum class Space {
  kDevice,
  kMapped,  // a picture between cuvidMapVideoFrame and cuvidUnmapVideoFrame
  kPinned,
  kTorch,  // a CPU tensor that plays a CUDA tensor
};

// The new memory holds poison.
Address allocate(Space space, int device, size_t bytes);
void release(Space space, Address address);
// Makes the host's own memory usable as a tensor's on `device`.
void adopt(int device, Address address, size_t bytes);

bool is_live(Address address);
// The bytes behind [address, address + bytes), which must lie in one allocation of `device`.
uint8_t* resolve(int device, Address address, size_t bytes);

}  // namespace standin
