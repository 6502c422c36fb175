#include "pipeline/reads.h"

#include "base/crc32c.h"
#include "io/system.h"

namespace filmstrip {
namespace {

// Advice that has fallen this many jobs behind would come after the reads that it is for.
constexpr size_t kMaxQueuedJobs = 16;

// The end of the run of tiles that lie end to end in the file.
template <typename Iterator>
Iterator end_of_run(Iterator tile, Iterator end) {
  for (Iterator before = tile++; tile != end; before = tile++) {
    if (tile->source != before->source || tile->offset != before->offset + before->length) break;
  }
  return tile;
}

uint64_t run_length(const Tile& first, const Tile& last) {
  return last.offset + last.length - first.offset;
}

}  // namespace

size_t read_tiles(Strip strip, Bytes& buffer) {
  size_t total = 0;
  for (const Tile& tile : strip) total += tile.length;
  if (buffer.size() < total) buffer.resize(total);

  uint8_t* at = buffer.data();
  ReadResult result;
  for (Tile* tile = strip.first; tile != strip.last;) {
    Tile* const end = end_of_run(tile, strip.last);
    // One error spoils the batch, and each further one could take seconds.
    if (!result.error) {
      result = tile->source->read(tile->offset, at, run_length(*tile, end[-1]));
    }
    for (; tile != end; at += tile++->length) {
      tile->bytes = {at, tile->length};
      tile->read_error = result.error;
      tile->damage = result.error                       ? "a tile could not be read"
                     : result.past_the_end              ? "the file ends before its tiles do"
                     : crc32c(tile->bytes) != tile->crc ? "a tile fails its checksum"
                                                        : nullptr;
    }
  }
  return total;
}

ReadAhead::ReadAhead() : thread_([this] { run(); }) {}

ReadAhead::~ReadAhead() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  requested_.notify_one();
  thread_.join();
}

void ReadAhead::request(const std::vector<Tile>& tiles, std::shared_ptr<const void> owner) {
  std::vector<Extent> extents;
  for (auto tile = tiles.begin(); tile != tiles.end();) {
    const auto end = end_of_run(tile, tiles.end());
    extents.push_back({tile->source, tile->offset, run_length(*tile, end[-1])});
    tile = end;
  }
  if (extents.empty()) return;
  const std::lock_guard lock(mutex_);
  if (queue_.size() == kMaxQueuedJobs) queue_.pop_front();
  queue_.push_back({std::move(extents), std::move(owner)});
  requested_.notify_one();
}

void ReadAhead::run() {
  os::name_this_thread("filmstrip-read");
  for (std::unique_lock lock(mutex_);; lock.lock()) {
    requested_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const Advice advice = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    for (const auto& [source, offset, length] : advice.extents) source->expect(offset, length);
  }
}

}  // namespace filmstrip
