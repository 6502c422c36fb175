#include "cuda/device.h"

namespace filmstrip::cuda {
namespace {

Result free_on_device(void* memory) {
  return driver().cuMemFree_v2(reinterpret_cast<DevicePointer>(memory));
}

Owned<void*> allocate_on_device(size_t bytes) {
  DevicePointer memory = 0;
  const Result result = driver().cuMemAlloc_v2(&memory, bytes);
  try {
    check(result, "cuMemAlloc_v2", " of " + std::to_string(bytes) + " bytes");
  } catch (const DeviceError& error) {
    if (result == kOutOfMemory) throw OutOfMemory(error);
    throw;
  }
  return {reinterpret_cast<void*>(memory), free_on_device};
}

Owned<void*> allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  FILMSTRIP_CU(cuMemHostAlloc, &memory, bytes, 0);
  return {memory, driver().cuMemFreeHost};
}

int device_at(int ordinal) {
  int device = 0;
  FILMSTRIP_CU(cuInit, 0);
  FILMSTRIP_CU(cuDeviceGet, &device, ordinal);
  return device;
}

// A non-blocking stream whose small kernels go ahead of training's large ones.
Owned<StreamHandle> make_stream() {
  int lowest = 0, highest = 0;
  FILMSTRIP_CU(cuCtxGetStreamPriorityRange, &lowest, &highest);
  StreamHandle stream = nullptr;
  FILMSTRIP_CU(cuStreamCreateWithPriority, &stream, kStreamNonBlocking, highest);
  return {stream, driver().cuStreamDestroy_v2};
}

int compute_capability(int device) {
  int major = 0, minor = 0;
  FILMSTRIP_CU(cuDeviceGetAttribute, &major, kComputeCapabilityMajor, device);
  FILMSTRIP_CU(cuDeviceGetAttribute, &minor, kComputeCapabilityMinor, device);
  return 10 * major + minor;
}

Owned<EventHandle> make_blocking_event() {
  EventHandle event = nullptr;
  FILMSTRIP_CU(cuEventCreate, &event, kEventBlockingSync | kEventDisableTiming);
  return {event, driver().cuEventDestroy_v2};
}

}  // namespace

int driver_version() {
  int version = 0;
  FILMSTRIP_CU(cuDriverGetVersion, &version);
  return version;
}

DeviceFacts device_facts(int ordinal) {
  const int device = device_at(ordinal);
  char name[256] = {};
  FILMSTRIP_CU(cuDeviceGetName, name, sizeof name - 1, device);
  return {name, compute_capability(device)};
}

void relax_capture_mode() {
  int mode = kCaptureRelaxed;
  FILMSTRIP_CU(cuInit, 0);
  FILMSTRIP_CU(cuThreadExchangeStreamCaptureMode, &mode);
}

Device::Scope::Scope(const Device& device) {
  FILMSTRIP_CU(cuCtxPushCurrent_v2, device.context_);
  driver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

Device::Scope::~Scope() {
  driver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
  ContextHandle popped;
  driver().cuCtxPopCurrent_v2(&popped);
}

Device::Device(int ordinal) : device_(device_at(ordinal)) {
  FILMSTRIP_CU(cuDevicePrimaryCtxRetain, &context_, device_);
  try {
    const Scope scope(*this);
    kernels_.emplace(compute_capability(device_));
    nvdec_stream_ = make_stream();
    upload_stream_ = make_stream();
  } catch (...) {
    release();
    throw;
  }
}

Device::~Device() { release(); }

void Device::release() noexcept {
  try {
    const Scope scope(*this);
    upload_stream_.reset();
    nvdec_stream_.reset();
    kernels_.reset();
  } catch (const DeviceError&) {
    // The context is gone, and they with it.
  }
  driver().cuDevicePrimaryCtxRelease_v2(device_);
}

Memory allocate(const std::shared_ptr<Device>& device, size_t bytes) {
  const Device::Scope scope(*device);
  void* const memory = allocate_on_device(bytes + 2 * kPictureSlack).release();
  return {static_cast<uint8_t*>(memory) + kPictureSlack, [device, memory](uint8_t*) {
            try {
              const Device::Scope scope(*device);
              free_on_device(memory);
            } catch (const DeviceError&) {
              // The context is gone, and the memory with it.
            }
          }};
}

Fence::Fence(StreamHandle stream) : stream_(stream), event_(make_blocking_event()) {}

Fence::~Fence() { driver().cuStreamSynchronize(stream_); }

void Fence::mark() { FILMSTRIP_CU(cuEventRecord, event_.get(), stream_); }

void Fence::wait() { FILMSTRIP_CU(cuEventSynchronize, event_.get()); }

Upload::Upload(size_t bytes) : host_(allocate_pinned(bytes)), device_(allocate_on_device(bytes)) {}

}  // namespace filmstrip::cuda
