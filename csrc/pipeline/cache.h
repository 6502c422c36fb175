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
    Box<int> region;
    State state;
  };
  struct Key {
    uint32_t source, row, level;
    uint32_t part;  // 0 for the whole level

    bool operator==(const Key& other) const {
      return source == other.source && row == other.row && level == other.level &&
             part == other.part;
    }
  };

  Cache() = default;
  Cache(Memory memory, size_t capacity) : memory_(std::move(memory)), capacity_(capacity) {}

  // The key's entry, which is made for `picture` if that still fits; else null. Entries never move.
  Entry* find(const Key& key, const Picture& picture) {
    if (const auto found = entries_.find(key); found != entries_.end()) return &found->second;
    if (picture.region.empty() || picture.room() > capacity_ - used_) return nullptr;
    Entry& entry = entries_[key] = {memory_.get() + used_, picture.region, State::kEmpty};
    used_ += picture.room();
    return &entry;
  }

  size_t used() const { return used_; }

 private:
  struct Hash {
    size_t operator()(const Key& key) const noexcept {
      return (uint64_t{key.source} << 32 | key.row) ^ uint64_t { key.part << 5 | key.level } << 48;
    }
  };

  Memory memory_;
  size_t capacity_ = 0, used_ = 0;
  std::unordered_map<Key, Entry, Hash> entries_;
};

}  // namespace filmstrip
