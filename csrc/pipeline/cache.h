// Decoded pictures that are kept from one epoch to the next.
//
// The first images to come are kept, and none is ever evicted. Under a shuffle every image is
// equally likely to be wanted next, so no policy hits more often, and this one never copies.
#pragma once

#include <unordered_map>

#include "pipeline/backend.h"

namespace filmstrip {

// Not locked: the pipeline's mutex guards it.
class Cache {
 public:
  enum class State { kEmpty, kFilling, kReady };
  struct Entry {
    uint8_t* pixels;
    State state;
  };

  Cache() = default;
  Cache(Memory memory, size_t capacity) : memory_(std::move(memory)), capacity_(capacity) {}

  // An image's entry, which is made if `bytes` still fit; else null. Entries never move.
  Entry* find(size_t source, size_t row, size_t bytes) {
    const uint64_t key = uint64_t{source} << 32 | row;
    if (const auto found = entries_.find(key); found != entries_.end()) return &found->second;
    if (bytes > capacity_ - used_) return nullptr;
    Entry& entry = entries_[key] = {memory_.get() + used_, State::kEmpty};
    used_ += bytes;
    return &entry;
  }

  size_t used() const { return used_; }

 private:
  Memory memory_;
  size_t capacity_ = 0, used_ = 0;
  std::unordered_map<uint64_t, Entry> entries_;
};

}  // namespace filmstrip
