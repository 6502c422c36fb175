// The few functions of the CUDA driver that the core calls. See Note [Why dlopen].
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/library.h"

namespace filmstrip::cuda {

using Result = int;
using DevicePointer = unsigned long long;
using ContextHandle = struct ContextObject*;
using StreamHandle = struct StreamObject*;
using EventHandle = struct EventObject*;
using ModuleHandle = struct ModuleObject*;
using FunctionHandle = struct FunctionObject*;

constexpr Result kSuccess = 0;
constexpr Result kOutOfMemory = 2, kNoBinaryForGpu = 209, kNotSupported = 801;

constexpr int kComputeCapabilityMajor = 75, kComputeCapabilityMinor = 76;
constexpr int kCaptureRelaxed = 2;
constexpr unsigned kStreamNonBlocking = 1;
constexpr unsigned kEventBlockingSync = 1, kEventDisableTiming = 2;

// The names are the exported ones: cuda.h adds the version suffixes by macro.
// All are in driver 525, the oldest that runs CUDA 12's code; a test keeps it so.
struct Driver {
  Library library{"libcuda.so.1"};
  FILMSTRIP_IMPORT(cuInit, Result(unsigned));
  FILMSTRIP_IMPORT(cuDriverGetVersion, Result(int*));
  FILMSTRIP_IMPORT(cuGetErrorName, Result(Result, const char**));
  FILMSTRIP_IMPORT(cuDeviceGet, Result(int*, int));
  FILMSTRIP_IMPORT(cuDeviceGetName, Result(char*, int, int));
  FILMSTRIP_IMPORT(cuDeviceGetAttribute, Result(int*, int, int));
  FILMSTRIP_IMPORT(cuDevicePrimaryCtxRetain, Result(ContextHandle*, int));
  FILMSTRIP_IMPORT(cuDevicePrimaryCtxRelease_v2, Result(int));
  FILMSTRIP_IMPORT(cuCtxPushCurrent_v2, Result(ContextHandle));
  FILMSTRIP_IMPORT(cuCtxPopCurrent_v2, Result(ContextHandle*));
  FILMSTRIP_IMPORT(cuThreadExchangeStreamCaptureMode, Result(int*));
  FILMSTRIP_IMPORT(cuCtxGetStreamPriorityRange, Result(int*, int*));
  FILMSTRIP_IMPORT(cuStreamCreateWithPriority, Result(StreamHandle*, unsigned, int));
  FILMSTRIP_IMPORT(cuStreamDestroy_v2, Result(StreamHandle));
  FILMSTRIP_IMPORT(cuStreamSynchronize, Result(StreamHandle));
  FILMSTRIP_IMPORT(cuEventCreate, Result(EventHandle*, unsigned));
  FILMSTRIP_IMPORT(cuEventRecord, Result(EventHandle, StreamHandle));
  FILMSTRIP_IMPORT(cuEventSynchronize, Result(EventHandle));
  FILMSTRIP_IMPORT(cuEventDestroy_v2, Result(EventHandle));
  FILMSTRIP_IMPORT(cuMemAlloc_v2, Result(DevicePointer*, size_t));
  FILMSTRIP_IMPORT(cuMemFree_v2, Result(DevicePointer));
  FILMSTRIP_IMPORT(cuMemHostAlloc, Result(void**, size_t, unsigned));
  FILMSTRIP_IMPORT(cuMemFreeHost, Result(void*));
  FILMSTRIP_IMPORT(cuMemcpyHtoDAsync_v2, Result(DevicePointer, const void*, size_t, StreamHandle));
  FILMSTRIP_IMPORT(cuModuleLoadData, Result(ModuleHandle*, const void*));
  FILMSTRIP_IMPORT(cuModuleUnload, Result(ModuleHandle));
  FILMSTRIP_IMPORT(cuModuleGetFunction, Result(FunctionHandle*, ModuleHandle, const char*));
  FILMSTRIP_IMPORT(cuLaunchKernel,
                   Result(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned, unsigned, StreamHandle, void**, void**));
};

// Gives a handle back to the driver. The context must be current. Errors are ignored: the call
// that first met them has reported them.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Result (*)(Handle)>;

// Loads the driver at first use. Throws DeviceError.
inline const Driver& driver() {
  static const Driver* const loaded = new Driver;
  return *loaded;
}

// `detail` follows the call's name in the message.
inline void check(Result result, const char* call, const std::string& detail = "") {
  if (result == kSuccess) return;
  const char* name = nullptr;
  if (driver().cuGetErrorName(result, &name) != kSuccess) name = nullptr;
  throw DeviceError(call + detail + " failed with " + (name ? name : "an unknown error") + " (" +
                        std::to_string(result) + ")",
                    call, name ? name : "");
}

// Throws a DeviceError that names the call, if it fails.
#define FILMSTRIP_CU(call, ...) \
  ::filmstrip::cuda::check(::filmstrip::cuda::driver().call(__VA_ARGS__), #call)

}  // namespace filmstrip::cuda
