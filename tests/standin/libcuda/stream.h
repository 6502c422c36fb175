// Streams that run lazily: work is done only when the host waits for it, or for work that follows
// it. A missing event or wait therefore leaves poison where the pixels should be.
#pragma once

#include <deque>
#include <functional>

#include "libcuda/state.h"

namespace standin {

// Lower numbers run first.
constexpr int kLeastPriority = 0, kGreatestPriority = -5;

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  // The point that a stream reaches when all the work queued so far is done.
  struct Mark {
    std::shared_ptr<Stream> stream;
    uint64_t position = 0;

    bool reached() const { return !stream || stream->finished_ >= position; }
    void reach() const;
  };

  // Runs all queued work, that of destroyed streams too, to bring out its violations.
  static void drain_all();

  Stream(int device, int priority) : device(device), priority(priority) {}

  void enqueue(const char* name, std::function<void()> work);
  void wait_for(const Mark& mark);
  Mark mark() { return {shared_from_this(), finished_ + queue_.size()}; }

  const int device, priority;

 private:
  struct Work {
    const char* name;
    std::function<void()> run;
  };
  std::deque<Work> queue_;
  uint64_t finished_ = 0;
};

std::shared_ptr<Stream> any_stream(Handle handle);
// A stream that the code under test may put work on: any but the null stream.
std::shared_ptr<Stream> work_stream(Handle handle);

// The streams that belong to torch, by handle. Handle 0 is the device's null stream.
Handle add_torch_stream(int device);
std::shared_ptr<Stream> torch_stream(int device, Handle handle);

}  // namespace standin
