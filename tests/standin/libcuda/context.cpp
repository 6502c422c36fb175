// Devices, their primary contexts, and each thread's stack of current contexts.
#include <unistd.h>

#include <cstdio>

#include "libcuda/entry.h"

namespace standin {
namespace {

constexpr Handle kFirstContext = 0xc0;
thread_local std::vector<int> context_stack;
thread_local int capture_mode = 0;

std::string context_kind(int device) { return "context" + std::to_string(device); }
bool is_retained(int device) { return tally("live." + context_kind(device), 0) > 0; }

void check_ordinal(int device) {
  if (device < 0 || device >= setting("devices")) throw Refusal{kInvalidDevice};
}

void initialize(unsigned flags) {
  require(flags == 0, "takes no flags");
  if (setting("devices") == 0) throw Refusal{kNoDevice};
  state().initialized_in = getpid();
}

void driver_version(int* version) { *version = setting("driver_version"); }

void error_name(int result, const char** name) {
  static const std::map<int, const char*> names{
      {0, "CUDA_SUCCESS"},
      {1, "CUDA_ERROR_INVALID_VALUE"},
      {2, "CUDA_ERROR_OUT_OF_MEMORY"},
      {3, "CUDA_ERROR_NOT_INITIALIZED"},
      {100, "CUDA_ERROR_NO_DEVICE"},
      {101, "CUDA_ERROR_INVALID_DEVICE"},
      {200, "CUDA_ERROR_INVALID_IMAGE"},
      {209, "CUDA_ERROR_NO_BINARY_FOR_GPU"},
      {222, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"},
      {500, "CUDA_ERROR_NOT_FOUND"},
      {600, "CUDA_ERROR_NOT_READY"},
      {700, "CUDA_ERROR_ILLEGAL_ADDRESS"},
      {801, "CUDA_ERROR_NOT_SUPPORTED"},
      {803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"},
      {999, "CUDA_ERROR_UNKNOWN"},
  };
  const auto found = names.find(result);
  *name = found == names.end() ? nullptr : found->second;
  if (!*name) throw Refusal{kInvalidValue};
}

void device_get(int* device, int ordinal) {
  check_ordinal(ordinal);
  *device = ordinal;
}

void device_name(char* name, int length, int device) {
  check_ordinal(device);
  snprintf(name, length, "Stand-in %d", device);
}

void device_attribute(int* value, int attribute, int device) {
  constexpr int kMajor = 75, kMinor = 76;
  check_ordinal(device);
  require(attribute == kMajor || attribute == kMinor, "asks for an unknown attribute");
  const int capability = setting("compute_capability");
  *value = attribute == kMajor ? capability / 10 : capability % 10;
}

void context_retain(Handle* context, int device) {
  check_ordinal(device);
  count_created(context_kind(device));
  *context = kFirstContext + device;
}

void context_release(int device) {
  require(is_retained(device), "releases a context that is not retained");
  count_destroyed(context_kind(device));
}

void context_push(Handle context) {
  const int device = static_cast<int>(context - kFirstContext);
  require(is_retained(device), "uses a dead or unknown context");
  context_stack.push_back(device);
  count_created("push");
}

void context_pop(Handle* context) {
  require(!context_stack.empty(), "pops a context that was never pushed");
  if (context) *context = kFirstContext + context_stack.back();
  context_stack.pop_back();
  count_destroyed("push");
}

void exchange_capture_mode(int* mode) { std::swap(*mode, capture_mode); }

}  // namespace

void require_no_capture() {
  require(capture_mode != 0 || !setting("graph_capture"),
          "spoils the graph that is being captured");
}

int current_device() {
  require(!context_stack.empty(), "is called with no context current");
  require(is_retained(context_stack.back()), "is called in a context that was released");
  return context_stack.back();
}

STANDIN_CALL(cuInit, initialize);
STANDIN_CALL(cuDriverGetVersion, driver_version);
STANDIN_CALL(cuGetErrorName, error_name);
STANDIN_CALL(cuDeviceGet, device_get);
STANDIN_CALL(cuDeviceGetName, device_name);
STANDIN_CALL(cuDeviceGetAttribute, device_attribute);
STANDIN_CALL(cuDevicePrimaryCtxRetain, context_retain);
STANDIN_RELEASE(cuDevicePrimaryCtxRelease_v2, context_release);
STANDIN_CALL(cuCtxPushCurrent_v2, context_push);
STANDIN_RELEASE(cuThreadExchangeStreamCaptureMode, exchange_capture_mode);
STANDIN_RELEASE(cuCtxPopCurrent_v2, context_pop);

}  // namespace standin
