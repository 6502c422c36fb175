// One GPU, and owners for the driver's handles.
//
// Note [Stream order]
// CUDA maps a process's streams onto 8 hardware queues, and a stream that shares a queue with
// training's waits behind its kernels. So however many decoders there are, they share two streams:
// one for NVDEC's surfaces, and one for the CPU's uploads, whose long copies would delay those.
//
// A decoder's thread waits for its copies into the picture store before it reports a strip. Warps
// run on the loader's stream, which is also the one that their slots were allocated on; so a
// recycled slot is never written before its last use. At hand-over the user's stream waits for an
// event on it (_loader/device/transfer.py). Nothing here waits for the user's stream or for the
// whole device, except the driver itself when decoders and memory are destroyed.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cuda/kernels.h"
#include "pipeline/backend.h"

namespace filmstrip::cuda {

// The newest CUDA that the driver serves, as 1000 * major + 10 * minor.
int driver_version();

struct DeviceFacts {
  std::string name;
  int compute_capability;  // 10 * major + minor
};

// Makes no context, so it costs no memory on the device.
DeviceFacts device_facts(int ordinal);

// While any thread captures a CUDA graph, the driver by default refuses every other thread's waits
// and allocations, and spoils the graph. This opts the calling thread out for good.
void relax_capture_mode();

// A device's primary context, which is also torch's, with the kernels and the decoders' streams.
// Safe to share.
class Device {
 public:
  // Makes the context current on this thread for as long as it lives, and relaxes the capture mode.
  class Scope {
   public:
    explicit Scope(const Device& device);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    int capture_mode_ = kCaptureRelaxed;
  };

  explicit Device(int ordinal);
  ~Device();

  const Kernels& kernels() const { return *kernels_; }
  StreamHandle nvdec_stream() const { return nvdec_stream_.get(); }
  StreamHandle upload_stream() const { return upload_stream_.get(); }

 private:
  void release() noexcept;

  int device_ = 0;
  ContextHandle context_ = nullptr;
  std::optional<Kernels> kernels_;
  Owned<StreamHandle> nvdec_stream_{nullptr, nullptr}, upload_stream_{nullptr, nullptr};
};

// Memory for pictures or canvases. It keeps the device alive, and can be dropped on any thread.
Memory allocate(const std::shared_ptr<Device>& device, size_t bytes);

// The rest need the context to be current from construction to destruction.

// Lets a thread sleep until a stream has caught up.
class Fence {
 public:
  explicit Fence(StreamHandle stream);
  // Waits for the stream, so declare a fence after all that the queued work uses.
  ~Fence();

  void mark();
  void wait();  // for the work that was queued before `mark`

 private:
  StreamHandle stream_;
  Owned<EventHandle> event_;
};

// Pinned host memory and its twin on the device.
class Upload {
 public:
  explicit Upload(size_t bytes);

  // Not to be written again until the stream has done the copy.
  template <typename T>
  T* host() const {
    return static_cast<T*>(host_.get());
  }

  template <typename T>
  const T* device() const {
    return static_cast<const T*>(device_.get());
  }

  // Queues the copy of `count` values, from the one at `first`. Returns where they will be.
  template <typename T>
  const T* send(size_t count, StreamHandle stream, size_t first = 0) const {
    const T* to = device<T>() + first;
    FILMSTRIP_CU(cuMemcpyHtoDAsync_v2, reinterpret_cast<DevicePointer>(to), host<T>() + first,
                 count * sizeof(T), stream);
    return to;
  }

 private:
  Owned<void*> host_, device_;
};

}  // namespace filmstrip::cuda
