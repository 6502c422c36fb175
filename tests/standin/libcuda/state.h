// What the stand-in's two libraries share: the lock, the tallies, the settings and the faults.
#pragma once

#include <unistd.h>

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

namespace standin {

using Handle = uintptr_t;
using Address = uintptr_t;

// The values of CUresult that the stand-in gives of its own accord.
enum Result : int {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kNoBinaryForGpu = 209,
  kUnsupportedPtx = 222,
  kNotFound = 500,
  kNotReady = 600,
  kNotSupported = 801,
};

// Misuse that the real driver would forgive, or punish only with wrong pixels.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An ordinary failure, which the real driver reports too.
struct Refusal {
  int result;
};

inline void require(bool condition, const char* complaint) {
  if (!condition) throw Violation(complaint);
}

template <typename T>
bool all_zero(const T& field) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&field);
  for (size_t i = 0; i < sizeof field; ++i) {
    if (bytes[i]) return false;
  }
  return true;
}

struct Fault {
  enum Action : int {
    kFailOnce,
    kFailAlways,
    kDrop,        // return success and do nothing, as if the caller had left the call out
    kStall,       // block until the faults are cleared
    kLoseDevice,  // this call and every later one fail, and queued work never runs
  };
  Action action;
  int64_t call;  // strikes when the count of calls reaches this
  int result;
};

struct State {
  std::mutex mutex;
  std::condition_variable faults_changed;
  std::map<std::string, int64_t> tallies;
  std::map<std::string, Fault> faults;
  std::vector<std::string> violations;
  std::vector<std::string> hidden_symbols;
  std::string libavcodec;
  int lost_with = kSuccess;
  int initialized_in = 0;  // a process id: nothing survives fork
  Handle next_handle = 0x1000;

  std::map<std::string, int64_t> settings{
      {"devices", 1},
      {"driver_version", 13000},
      {"compute_capability", 90},
      {"engines", 2},
      {"decodes_hevc", 1},
      {"max_rows", 8192},
      {"graph_capture", 0},  // another thread is capturing a CUDA graph
      {"hostile_parser", 0},
      {"deaf_parser", 0},            // returns success without a callback, as it does for garbage
      {"wrong_above_rows", 8192},    // taller pictures come out wrong
      {"wrong_above_decoders", 64},  // with more alive, pictures come out wrong
      {"max_decoders", 64},          // there is no memory for more
      {"stale_above_rows", 8192},    // taller pictures repeat the decoder's second
      {"stale_surfaces", 0},         // a surface keeps the first picture that it held
      {"decode_status", 2},
      {"status_waits_for_map", 0},  // a picture is "in progress" until it is mapped
      {"min_surfaces", 6},
      {"decode_milliseconds", 0},  // how long NVDEC takes over a picture
      {"upload_milliseconds", 0},  // how long a CPU decoder takes to hand over its pixels
      {"wrong_warp", 0},
      {"wrong_steps", 0},
      {"wrong_copy", 0},
      {"wrong_mix", 0},
      {"warp_milliseconds", 0},  // how long a host wait leaves the work on torch's streams undone
                                 // Each of these two turns correct code into code with one mistake.
      {"hide_pitch", 0},
      {"one_surface", 0},
  };
};

// Never destroyed: the code under test may call the driver while the process exits.
State& state();

inline int64_t setting(const char* name) { return state().settings.at(name); }
inline int64_t tally(const std::string& name, int64_t step = 1) {
  return state().tallies[name] += step;
}
inline void count_created(const std::string& kind) {
  tally("created." + kind);
  tally("live." + kind);
}
inline void count_destroyed(const std::string& kind) { tally("live." + kind, -1); }

// The device of the calling thread's context. It is a violation to have none.
int current_device();

// For the calls that CUDA counts as unsafe while a graph is being captured.
void require_no_capture();

inline void require_device(int device) {
  require(device == current_device(), "uses an object of another context than the current one");
}

// The live objects of one kind. Handles are never reused, so a dead one is always noticed.
template <typename T>
class Table {
 public:
  explicit Table(const char* kind) : kind_(kind) {}

  Handle add(std::shared_ptr<T> object) {
    const Handle handle = state().next_handle += 16;
    objects_[handle] = std::move(object);
    count_created(kind_);
    return handle;
  }

  std::shared_ptr<T> get(Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) throw Violation(std::string("uses a dead or unknown ") + kind_);
    require_device(found->second->device);
    return found->second;
  }

  void remove(Handle handle) {
    get(handle);
    objects_.erase(handle);
    count_destroyed(kind_);
  }

 private:
  const char* kind_;
  std::map<Handle, std::shared_ptr<T>> objects_;
};

// Lets other threads into the driver for a while.
class Unlocked {
 public:
  Unlocked() { state().mutex.unlock(); }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { state().mutex.lock(); }
};

inline void delay(int64_t milliseconds) {
  if (milliseconds == 0) return;
  const Unlocked unlocked;
  usleep(1000 * milliseconds);
}

}  // namespace standin
