// What the pipeline needs from a device: memory, decoders and warpers.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "pipeline/strip.h"
#include "steps/step.h"

namespace filmstrip {

// Memory for pictures. The host may touch it only if the backend is the CPU's.
using Memory = std::shared_ptr<uint8_t>;

// The device refused memory, and nothing was changed. The call may be made again.
struct OutOfMemory : DeviceError {
  explicit OutOfMemory(const DeviceError& error) : DeviceError(error) {}
};

using Formats = std::vector<const hevc::TileFormat*>;

// Puts tiles of one codec into the picture store. It is made, used and destroyed on one thread.
// After an exception it is only destroyed, which must end all its writes to the store.
class Decoder {
 public:
  // The most that it takes at once. A single tile may exceed `bytes`.
  struct Limits {
    size_t tiles, bytes;
    size_t mixed_bytes;  // it goes on to another picture only within this many
  };

  virtual ~Decoder() = default;
  virtual Limits limits(const hevc::TileFormat& format) const = 0;
  // Whether it would gain by another strip, beside those under way. True if there are none.
  virtual bool has_room() const = 0;
  // Passes over damaged tiles and may mark more. The tiles' bytes last only for this call.
  virtual void start(Strip strip) = 0;
  // Works on the strips under way for a short while. If that completes one, in any order, gives
  // it: its tiles are then in the store, and readable from any stream.
  virtual std::optional<Strip> advance() = 0;
};

// One view of one sample. Unless the chain is empty, the warp writes the chain's input, for which
// the warper finds the memory.
struct Rendition {
  static constexpr uint32_t kNoPart = UINT32_MAX;  // it is all fill

  Warp warp;
  steps::Chain chain;
  uint32_t part = kNoPart;  // which of its sample's pictures it reads
};

// A job's renditions: a list for each view, with one for each sample.
using Views = std::vector<std::vector<Rendition>>;

// No job has more warps than this.
constexpr size_t kMaxJobWarps = 8192;

// Runs warps and their steps, under the same rules as a Decoder.
class Warper {
 public:
  virtual ~Warper() = default;
  // On return samples [first, last) are written, or queued on the output's stream. After
  // OutOfMemory the warper is still sound.
  virtual void launch(const Views& views, size_t first, size_t last) = 0;
  // Returns when they have done reading their pictures.
  virtual void finish() {}
};

enum DecoderKind { kSoftware, kHardware, kDecoderKinds };

struct Backend {
  // What one thread does. Any may be empty.
  struct Role {
    std::function<std::unique_ptr<Decoder>(const Formats&)> decoders[kCodecs];
    std::function<std::unique_ptr<Warper>()> warper;
    DecoderKind kind = kSoftware;
  };

  std::function<Memory(size_t bytes)> allocate;
  std::vector<Role> roles;
  bool warps_whole_jobs = false;  // else each sample is warped as soon as it is decoded
  bool threaded = true;           // else there is one role, played by whoever calls `pull`
};

}  // namespace filmstrip
