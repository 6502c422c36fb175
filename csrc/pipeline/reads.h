// Reads tiles and checks them.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "pipeline/strip.h"

namespace filmstrip {

// Gives each tile its `bytes`, which lie in `buffer`, or its `damage` and any `read_error`.
// Returns the bytes read.
size_t read_tiles(Strip strip, Bytes& buffer);

// Tells the sources which tiles will be wanted, so that a cold disk works on many reads at once.
// It has a thread of its own because the advice blocks while the disk's queue is full.
class ReadAhead {
 public:
  ReadAhead();
  ~ReadAhead();

  // `owner` keeps the tiles' sources alive.
  void request(const std::vector<Tile>& tiles, std::shared_ptr<const void> owner);

 private:
  struct Extent {
    const ByteSource* source;
    uint64_t offset, length;
  };

  struct Advice {
    std::vector<Extent> extents;
    std::shared_ptr<const void> owner;
  };

  void run();

  std::mutex mutex_;
  std::condition_variable requested_;
  std::deque<Advice> queue_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace filmstrip
